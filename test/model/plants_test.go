package model_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/model"
)

// altering changes the events of one type.
func altering[E removal.Event](change func(E) removal.Event) model.Plant {
	return model.Plant{Event: func(event removal.Event) removal.Event {
		if typed, is := event.(E); is {
			return change(typed)
		}
		return event
	}}
}

func dropping[E removal.Event]() model.Plant { return altering(func(E) removal.Event { return nil }) }

// restoring changes the records that a new ledger is given.
func restoring(change func(*v1alpha1.NodeRemoval)) model.Plant {
	return altering(func(restored removal.Restored) removal.Event {
		for _, record := range restored.Records {
			change(record)
		}
		return restored
	})
}

// deletingFor has the gate delete where it should take that action.
func deletingFor(action removal.Action) model.Plant {
	return model.Plant{Action: func(r removal.Removal, next removal.Action) removal.Action {
		if next == action && r.Phase() == v1alpha1.PhaseLaunching && (action == removal.Record || len(r.Claims()) == 1) {
			return removal.Delete
		}
		return next
	}}
}

var _ = DescribeTable("A planted fault is caught", func(plant model.Plant, want model.Promise) {
	// These seeds keep every promise without the plant.
	for seed := uint64(1); seed <= defaultSeeds; seed++ {
		if failure := model.Play(seed, plant).Failure; failure != nil && failure.Promise == want {
			Expect(failure.Error()).To(HavePrefix(fmt.Sprintf("MODEL_SEED=%d ", seed)))
			Expect(failure.Trace).NotTo(BeEmpty())
			return
		}
	}
	Fail("No seed has broken the promise that " + string(want))
},
	Entry("in Waiting: a wiped deadline comes back too early", model.Plant{Objects: func(objects *inventory.Objects) {
		for _, record := range objects.Removals {
			for _, node := range record.Spec.Nodes {
				if node.Closure != nil && node.Closure.Deadline != nil {
					node.Closure.Deadline.Time = node.Closure.Since.Time
				}
			}
		}
	}}, model.JobsKept),
	Entry("in Launching: a protection that comes late is ignored", deletingFor(removal.GiveUp), model.ProtectionKept),
	Entry("in Launching: a group is deleted without its commit", deletingFor(removal.Record), model.GroupsWhole),
	Entry("in Launching: the start of a command is never heard of", dropping[removal.Started](), model.ComesToRest),
	Entry("in Surging: the wait for a successor is skipped", altering(func(s removal.Surged) removal.Event {
		s.Step = surge.Proceed
		return s
	}), model.SuccessorFirst),
	Entry("in Committed: a restart forgets that a group must be finished",
		restoring(func(record *v1alpha1.NodeRemoval) { record.Status.MustFinish = false }), model.GroupsWhole),
	Entry("in the outcome: our own delete is taken for a user's", dropping[removal.Deleting](), model.TrueCause),
	Entry("in the outcome: a node that comes and goes unseen gets no record", dropping[removal.Vanished](), model.OneRecord),
	Entry("in the cap: what is about to start has no place", model.Plant{Observed: func(o *decide.Observed) { clear(o.Starting) }},
		model.CapHolds),
	Entry("in a budget: what is leaving is taken to be staying", model.Plant{Objects: func(objects *inventory.Objects) {
		objects.Marked = nil
	}}, model.BudgetsHold),
	Entry("in a static pool: what is committed is taken to be staying", model.Plant{Objects: func(objects *inventory.Objects) {
		objects.Removals = nil
	}}, model.ReplicasKept),
	Entry("in a turn: the zones look alike", model.Plant{Objects: func(objects *inventory.Objects) {
		objects.Nodes = lo.Map(objects.Nodes, func(node *corev1.Node, _ int) *corev1.Node {
			node = node.DeepCopy()
			node.Labels[corev1.LabelTopologyZone] = fixture.ZoneA
			return node
		})
	}}, model.OneDomain),
	Entry("in a turn: the pause is taken to be over", model.Plant{Observed: func(o *decide.Observed) {
		for pool, turn := range o.Turns {
			if turn != nil && !turn.Ended.IsZero() {
				o.Turns[pool] = &marks.Turn{Label: turn.Label, Domain: turn.Domain, Since: turn.Since, Ended: turn.Ended.Add(-time.Hour)}
			}
		}
	}}, model.PauseKept),
	Entry("in a turn: what it has evicted is forgotten", model.Plant{Observed: func(o *decide.Observed) {
		for _, turn := range lo.Compact(lo.Values(o.Turns)) {
			turn.Workloads = nil
		}
	}}, model.RecoveryAwaited),
	Entry("in a pause: the decision does not hear of it", model.Plant{Objects: func(objects *inventory.Objects) {
		objects.Pauses = inventory.Pauses{}
	}}, model.PauseHolds),
	Entry("in the rate: what has gone does not count", model.Plant{Objects: func(objects *inventory.Objects) {
		for _, record := range objects.Removals {
			record.Status.RatedNodes = 0
		}
	}}, model.RateHolds),
	Entry("in a window: its zone is lost", model.Plant{Objects: func(objects *inventory.Objects) {
		objects.NodePools = lo.Map(objects.NodePools, func(pool *v1.NodePool, _ int) *v1.NodePool {
			pool = pool.DeepCopy()
			pool.Annotations = lo.MapValues(pool.Annotations, func(value, _ string) string { return strings.TrimSuffix(value, " in Asia/Kathmandu") })
			return pool
		})
	}}, model.WindowsHold),
)
