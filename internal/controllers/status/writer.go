package status

import (
	"context"
	"slices"
	"time"

	opstatus "github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/refusal"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Each write is dear to core: one to a NodeClaim makes it ask the cloud about drift, and one to a Node makes it list
// the node's pods under a global lock.
const (
	writeGap = 15 * time.Second
	// startTime keeps our writes from getting in the way of a node that is starting.
	startTime      = time.Minute
	parallelWrites = 8
	// jobsGap replaces writeGap where only the jobs have changed. With two passes it stays within two minutes.
	jobsGap = 100 * time.Second
)

// answer is a report as it is written down.
type answer struct {
	status  metav1.ConditionStatus
	reason  string
	message string
}

func answerOf(report explain.Report) answer {
	return answer{status: report.Status(), reason: string(report.Reason), message: report.Message()}
}

// change is a write that is due.
type change struct {
	object client.Object
	// lastChanged is when the object says that we last wrote it, which outlasts a restart.
	lastChanged time.Time
	write       func(context.Context) error
	// gist is the report's message without the names of its jobs, or empty; see explain.Report.Gist.
	gist string
}

// lastWrite is our last write of an object.
type lastWrite struct {
	at   time.Time
	gist string
}

type writer struct {
	kube   client.Client
	clock  clock.Clock
	mirror options.Mirror

	// written has a lastWrite for the UID of each object that was written within jobsGap.
	written *cache.Expiring
	// A Node's condition and its annotations need different rights.
	conditionRefusals, annotationRefusals *refusal.Pauses
}

func newWriter(kube client.Client, clk clock.Clock, mirror options.Mirror) *writer {
	return &writer{
		kube: kube, clock: clk, mirror: mirror, written: cache.NewExpiringWithClock(clk),
		conditionRefusals: refusal.NewPauses(clk, refusal.Write{
			Consequence: "not mirroring the DisruptionBlocked condition onto the nodes that may not be written",
			Remedy:      "grant patch on nodes/status, or set --node-conditions=false",
			Pause:       5 * time.Minute,
		}),
		annotationRefusals: refusal.NewPauses(clk, refusal.Write{
			Consequence: "not annotating the nodes that may not be written",
			Remedy:      "grant patch on nodes, or set --annotate-unremovable-nodes=false",
		}),
	}
}

// write makes the writes that are due, and reports whether any object was out of date.
func (w *writer) write(ctx context.Context, inv *inventory.Inventory, reports []explain.Report) (outdated bool) {
	var changes []*change
	for i, n := range inv.Nodes {
		if !n.Initialized && inv.Now.Sub(n.Claim.CreationTimestamp.Time) < startTime {
			continue
		}
		a := answerOf(reports[i])
		own := []*change{w.claimChange(reports[i], a)}
		if n.Node != nil {
			own = append(own, w.nodeChange(n.Node, a, n.Pool != nil))
		}
		for _, c := range lo.Compact(own) {
			c.gist = reports[i].Gist()
			changes = append(changes, c)
		}
	}
	for _, node := range inv.Unmanaged {
		// One with the label is another provider's, or is just arriving or leaving.
		if node.Labels[v1.NodePoolLabelKey] == "" && inv.Now.Sub(node.CreationTimestamp.Time) >= startTime {
			changes = append(changes, w.nodeChange(node, answerOf(explain.Unmanaged(node)), false))
		}
	}
	changes = lo.Compact(changes)
	outdated = len(changes) > 0
	changes = slices.DeleteFunc(changes, func(c *change) bool { return w.tooSoon(c, inv.Now) })
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(changes), func(i int) { w.apply(ctx, changes[i]) })
	return outdated
}

func (w *writer) tooSoon(c *change, now time.Time) bool {
	entry, _ := w.written.Get(c.object.GetUID())
	last, recent := entry.(lastWrite)
	// Without lastChanged, another writer has dropped the condition.
	onlyJobs := recent && c.gist != "" && c.gist == last.gist && !c.lastChanged.IsZero()
	return onlyJobs || recent && now.Sub(last.at) < writeGap || now.Sub(c.lastChanged).Abs() < writeGap
}

// apply makes one write. It only logs errors, since one object that cannot be written must not delay the others.
func (w *writer) apply(ctx context.Context, c *change) {
	err := c.write(ctx)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return
	} else if err != nil {
		log.FromContext(ctx).Error(err, "failed writing why a node stays", "object", c.object.GetName())
	}
	w.written.Set(c.object.GetUID(), lastWrite{at: w.clock.Now(), gist: lo.Ternary(err == nil, c.gist, "")}, jobsGap)
}

func (w *writer) claimChange(report explain.Report, a answer) *change {
	claim := report.Node.Claim
	old := lo.FromPtr(inventory.Condition(claim, apis.ConditionTypeDisruptionBlocked))
	blocked := opstatus.Condition{
		Type: apis.ConditionTypeDisruptionBlocked, Status: a.status, Reason: a.reason, Message: a.message,
		LastTransitionTime: w.since(a, old.Reason, old.LastTransitionTime),
	}
	wanted := append(report.Conditions(w.clock.Now()), blocked)
	present, others := lo.FilterReject(claim.Status.Conditions, func(c opstatus.Condition, _ int) bool {
		return explain.OwnsCondition(c.Type)
	})
	if len(present) == len(wanted) && lo.EveryBy(wanted, func(c opstatus.Condition) bool {
		has := lo.FromPtr(inventory.Condition(claim, c.Type))
		return has.Status == c.Status && has.Reason == c.Reason && has.Message == c.Message
	}) {
		return nil
	}
	lastChanged := lo.Latest(lo.Map(present, func(c opstatus.Condition, _ int) time.Time { return c.LastTransitionTime.Time })...)
	return &change{object: claim, lastChanged: lastChanged, write: func(ctx context.Context) error {
		for i := range wanted {
			c := &wanted[i]
			c.ObservedGeneration = claim.Generation
			// A blocker has kept the node for at least as long as it has been the first.
			if c.Type == apis.ConditionTypeBlockerPrefix+blocked.Reason && blocked.LastTransitionTime.Before(&c.LastTransitionTime) {
				c.LastTransitionTime = blocked.LastTransitionTime
			}
		}
		// operatorpkg's Set would also work out Ready anew, by the rules of a core that may not be the one that runs. Ours
		// go first, so that Ready stays last, where scripts look for it.
		changed := claim.DeepCopy()
		changed.Status.Conditions = slices.Concat(wanted, others)
		// The patch replaces the whole list, so without the lock it could erase a condition of core's.
		return w.kube.Status().Patch(ctx, changed, locked.Patch(claim))
	}}
}

// since returns the condition's transition time. That moves with the reason and not only with the status, so that it
// tells how long this reason has kept the node.
func (w *writer) since(a answer, oldReason string, oldSince metav1.Time) metav1.Time {
	if a.reason == oldReason && !oldSince.IsZero() {
		return oldSince
	}
	return metav1.NewTime(w.clock.Now())
}
