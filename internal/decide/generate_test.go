package decide_test

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// dice draws from coin flips, since rapid's numbers favor the ends of their range.
type dice struct {
	t *rapid.T
	// rarity is how many flips it takes for something to be wrong. Room is held only in clusters where little is.
	rarity int
}

func (d dice) flips(count int) int {
	return rapid.Custom(func(t *rapid.T) (bits int) {
		for range count {
			bits = 2*bits + lo.Ternary(rapid.Bool().Draw(t, "flip"), 1, 0)
		}
		return bits
	}).Draw(d.t, "flips")
}

func (d dice) upTo(most int) int { return d.flips(6) % (most + 1) }
func (d dice) half() bool        { return d.flips(1) == 1 }
func (d dice) quarter() bool     { return d.flips(2) == 3 }
func (d dice) rarely() bool      { return d.flips(d.rarity) == 1<<d.rarity-1 }

func drawnFrom[T any](d dice, values ...T) T { return values[d.upTo(len(values)-1)] }

func randomWorld(t *rapid.T) *world {
	d := dice{t: t}
	d.rarity = drawnFrom(d, 3, 4, 6)
	w := worldOf(drawnFrom(d, 0, 0, 1, 2, 3, 4, 5), nil)
	w.PDBs = []*policyv1.PodDisruptionBudget{PDB("one", "guarded"), PDB("first", "twice"), PDB("second", "twice")}
	for i := range 1 + d.upTo(2) {
		w.addRandomPool(d, fmt.Sprint("p", i))
	}
	if d.rarely() {
		w.Machines = append(w.Machines, NewMachine(drawnFrom(d, "none", "p0"), "late", Unlaunched))
	}
	paused := lo.Filter([]string{"", "p0", "p1"}, func(string, int) bool { return d.rarely() })
	w.observed.OutOfTime = sets.New(lo.Map(paused, func(pool string, _ int) decide.Limit { return decide.Limit{Pool: pool} })...)
	return w
}

func (w *world) addRandomPool(d dice, name string) {
	size, drifted := 1+d.upTo(7), d.quarter()
	pool := Pool(name, Budget(drawnFrom(d, "100%", "100%", "50%", "1", "2", "3", "4")))
	maybe := func(wanted bool, option PoolOption) {
		if wanted {
			option(pool)
		}
	}
	pool.UID = types.UID(name)
	maybe(d.half(), ByRack)
	if drifted && d.half() {
		pace(d, pool)
	}
	maybe(d.quarter(), budgetFor(drawnFrom(d, v1.DisruptionReasonDrifted, v1.DisruptionReasonEmpty), drawnFrom(d, "0", "1", "2", "3")))
	maybe(d.rarely(), budgetForAnHour(drawnFrom(d, "0", "1")))
	maybe(d.rarely(), Key(drawnFrom(d, apis.AtomicScaleDownAnnotationKey, apis.MinNodesAnnotationKey), "perhaps"))
	maybe(d.rarely(), drawnFrom(d, RolloutWindow(AtNight), ConsolidationWindow(AtNight), RolloutWindow("soon")))
	maybe(d.rarely(), Rate(drawnFrom(d, "1/1h", "2/1h", "3/1h", "fast")))
	if d.rarely() && d.half() {
		w.Pauses.Items = append(w.Pauses.Items, Pause(drawnFrom(d, name, ""), "1h"))
	}
	if d.upTo(2) == 2 {
		replicas := lo.Ternary(d.half(), size, d.upTo(size))
		Replicas(replicas)(pool)
		maybe(d.half(), NodeLimit(replicas+d.upTo(1)))
	} else {
		maybe(d.quarter(), Key(apis.MinNodesAnnotationKey, fmt.Sprint(1+d.upTo(size-1))))
		maybe(d.rarely(), Key(apis.MinResourcesAnnotationKey, fmt.Sprintf("cpu=%d", 4+4*d.upTo(size))))
		maybe(d.rarely(), Policy(v1.ConsolidationPolicyWhenEmpty))
		maybe(d.rarely(), ConsolidateAfter("Never"))
	}
	w.Pools = append(w.Pools, pool)
	if d.rarely() || drifted && d.quarter() {
		for _, method := range []decide.Method{decide.ByDrift, decide.ByStaticDrift, decide.ByConsolidation} {
			w.observed.Failures[decide.PoolMethod{Pool: name, Method: method}] = decide.Failure{Error: "no capacity", NextTry: Now.Add(drawnFrom(d, time.Minute, -time.Minute))}
		}
	}
	// The machines of a rack are alike, and core answers for all of them at once.
	for rack := 0; size > 0; rack++ {
		prefix, count := fmt.Sprintf("%s-r%d-", name, rack), min(size, 1+d.upTo(2))
		size -= count
		busy := d.half()
		for _, m := range Alike(count, name, prefix, Rack(fmt.Sprint(rack)), Priority(drawnFrom(d, 0, 0, 0, 0, 5)), Zone(drawnFrom(d, ZoneA, ZoneB))) {
			w.addRandomMachine(d, m, busy, drifted || d.rarely())
		}
		w.answer(prefix, w.randomVerdict(d, prefix+"0"))
	}
	if d.half() {
		w.Machines = append(w.Machines, NewMachine(name, name+"-leaving", Busy, drawnFrom(d,
			Deleting, Deleting, Deleting, deletedFor(time.Hour), disruptedFor(v1.DisruptionReasonDrifted, time.Second), func(m *Machine) { Deleting(m); Working(m) })))
	}
}

// pace gives the pool a rollout in turns, which may be before the first, in one, or in the pause.
func pace(d dice, pool *v1.NodePool) {
	pausing("10m")(pool)
	turn := &marks.Turn{Since: Now.Add(-time.Minute), Ended: drawnFrom(d, time.Time{}, time.Time{}, Now), Size: 2, Done: 1}
	if d.upTo(2) > 0 {
		ZoneByZone(pool)
		turn.Label, turn.Value, turn.Size, turn.Done = corev1.LabelTopologyZone, ZoneA, 0, 0
	}
	SetTurn(pool, drawnFrom(d, turn, turn, nil))
}

// justDrifted is a machine that core has marked a moment ago, so that it may still be marking others.
func justDrifted(m *Machine) { ConditionFor(v1.ConditionTypeDrifted, time.Second)(m) }

func (w *world) addRandomMachine(d dice, m *Machine, busy, drifted bool) {
	maybe := func(wanted bool, option MachineOption) {
		if wanted {
			option(m)
		}
	}
	maybe(busy, Busy)
	maybe(drifted, drawnFrom(d, Drifted, Drifted, justDrifted, ToReplace, ToReplaceNow))
	maybe(d.quarter(), CPUs(8))
	maybe(d.quarter(), Grace(time.Hour))
	maybe(!d.rarely(), Consolidatable)
	maybe(d.rarely(), Working)
	maybe(d.rarely(), drawnFrom(d, DoNotDisrupt, Running(Pod(Protected))))
	maybe(d.rarely(), Running(Pod(App(drawnFrom(d, "guarded", "twice")))))
	maybe(d.rarely(), drawnFrom(d, NotReady, NotReady, Cordoned, stillStarting, disruptedFor(core.Unhealthy, time.Second)))
	w.Machines = append(w.Machines, m)
	w.observe(m.Claim.Name, func(o *decide.ObservedNode) {
		o.Nominated, o.Buffered = d.rarely(), d.rarely()
		if m.Node.Status.Conditions[0].Status != corev1.ConditionTrue {
			o.Unhealthy, o.RepairAt = corev1.NodeReady, Now.Add(time.Minute)
		}
	})
}

func (w *world) randomVerdict(d dice, name string) decide.Verdict {
	pods := lo.Map(w.machine(name).Pods, func(pod *corev1.Pod, _ int) types.NamespacedName {
		return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
	})
	if d.upTo(2) < 2 || len(pods) == 0 {
		return drawnFrom(d, coreAgrees, coreAgrees, coreAgrees, decide.Verdict{})
	}
	finding := drawnFrom(d, decide.NoMatchingNode, decide.NothingCheaper, decide.SavesTooLittle, decide.OnlyBootingNodes)
	if finding != decide.OnlyBootingNodes {
		return decide.Verdict{Finding: finding, Pods: pods, Count: len(pods)}
	}
	w.Machines = append(w.Machines, NewMachine("none", "new-"+name, stillStarting))
	return decide.Verdict{Finding: finding, Booting: []string{"new-" + name}}
}
