package companion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/refusal"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
)

// holder is the only writer of holds and stamps. It looks at a node as soon as that changes, and not in a pass over
// the cluster, because core's drift has no validation wait. A request with an empty name is for the pods that are not bound.
type holder struct {
	source  fetch.Source
	writer  client.Writer
	role    *role
	stamper *stamper
	// keepers names the Nodes that floors need. While that is not known it is nil, and no hold is lifted.
	keepers atomic.Pointer[sets.Set[string]]
	// woken takes the names of nodes to look at again.
	woken chan event.TypedGenericEvent[string]

	nodeRefusals, podRefusals *refusal.Pauses
}

func newHolder(source fetch.Source, writer client.Writer, role *role) *holder {
	h := &holder{
		source: source, writer: writer, role: role, woken: make(chan event.TypedGenericEvent[string]),
		nodeRefusals: refusal.NewPauses(source.Clock, refusal.Write{Consequence: "not holding or releasing the nodes that may not be written; floors are not kept there, " +
			"and drift can take one that has a terminationGracePeriod while its jobs run", Remedy: "grant patch on nodes"}),
		podRefusals: refusal.NewPauses(source.Clock, refusal.Write{Consequence: "not stamping or releasing the pods that may not be written; their nodes are held instead, which does not make a drain wait", Remedy: "grant patch on pods"}),
	}
	h.stamper = &stamper{cache: source.Cache, onChange: h.wakeAll}
	h.keepers.Store(new(lo.Ternary(source.Keys.Companion.Floors, nil, sets.New[string]())))
	return h
}

// stamps reports whether any of the companion's powers protects pods.
func (h *holder) stamps() bool {
	return h.source.Keys.Companion.OnCompletion || h.source.Keys.HonorAutoscaler
}

// machine is a node's objects, as the cache has them.
type machine struct {
	// node is nil if there is no such Node, and entry if it has no NodeClaim.
	node  *corev1.Node
	pods  []*corev1.Pod
	entry *inventory.Node
}

func (h *holder) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	m, err := h.read(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	// Before the role is known, the companion protects: a hold too many is soon lifted, but a job cannot be brought back.
	inCharge := h.serves(m)
	// The hold comes first, because it stops drift and consolidation alike.
	err = errors.Join(h.holdNode(ctx, m, inCharge), h.stampPods(ctx, m, inCharge && h.stamps()))
	if inCharge && h.stampRefused(m) {
		err = errors.Join(err, h.write(ctx, h.nodeRefusals, new(*m.node), marks.Hold))
	}
	if inCharge && !h.source.Keys.Companion.OnCompletion {
		err = errors.Join(err, h.reopen(ctx, m))
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: h.nextLook(m)}, nil
}

// serves reports whether the machine is the companion's to protect, and not an extension's.
func (h *holder) serves(m machine) bool {
	if m.entry == nil {
		return !h.role.standingDown()
	}
	return h.role.Has(m.entry.Claim.Spec.NodeClassRef.GroupKind())
}

func (h *holder) read(ctx context.Context, nodeName string) (machine, error) {
	cache, pods, claims, node := h.source.Cache, &corev1.PodList{}, &v1.NodeClaimList{}, &corev1.Node{}
	if err := cache.List(ctx, pods, client.MatchingFields{podsByNode: nodeName}, client.UnsafeDisableDeepCopy); err != nil {
		return machine{}, fmt.Errorf("listing pods, %w", err)
	}
	m := machine{pods: lo.ToSlicePtr(pods.Items)}
	if err := cache.Get(ctx, client.ObjectKey{Name: nodeName}, node, client.UnsafeDisableDeepCopy); err != nil {
		return m, client.IgnoreNotFound(err)
	}
	m.node = node
	pools := &v1.NodePoolList{}
	if err := errors.Join(cache.List(ctx, claims, client.MatchingFields{claimsByNode: nodeName}, client.UnsafeDisableDeepCopy), cache.List(ctx, pools, client.UnsafeDisableDeepCopy)); err != nil {
		return m, fmt.Errorf("listing nodeclaims and nodepools, %w", err)
	}
	inv := h.source.Build(ctx, inventory.Objects{
		NodePools:  lo.Filter(lo.ToSlicePtr(pools.Items), func(pool *v1.NodePool, _ int) bool { return pool.Name == node.Labels[v1.NodePoolLabelKey] }),
		NodeClaims: lo.ToSlicePtr(claims.Items), Nodes: []*corev1.Node{node}, Pods: map[string][]*corev1.Pod{nodeName: m.pods},
	})
	m.entry, _ = lo.Find(inv.Nodes, func(n *inventory.Node) bool { return n.Node != nil })
	return m, nil
}

func (h *holder) holdNode(ctx context.Context, m machine, inCharge bool) error {
	switch keepers := *h.keepers.Load(); {
	case m.node == nil || !m.node.DeletionTimestamp.IsZero():
		return nil
	case inCharge && (keepers.Has(m.node.Name) || m.entry != nil && decide.NeedsHold(m.entry)):
		return h.write(ctx, h.nodeRefusals, new(*m.node), marks.Hold)
	case inCharge && (keepers == nil || m.entry == nil || slices.ContainsFunc(decide.PodsToStamp(m.entry), unstamped)):
		return nil
	default:
		return h.write(ctx, h.nodeRefusals, new(*m.node), marks.Release)
	}
}

func unstamped(pod *corev1.Pod) bool { return !marks.Kept(pod) }

// stampRefused reports whether a hold has to stand in for a stamp.
func (h *holder) stampRefused(m machine) bool {
	return m.entry != nil && slices.ContainsFunc(decide.PodsToStamp(m.entry), func(pod *corev1.Pod) bool {
		return unstamped(pod) && h.podRefusals.Paused(pod)
	})
}

// stampPods keeps what the admission policy has stamped until the pod's pool is known, and leaves a pod that has ended.
func (h *holder) stampPods(ctx context.Context, m machine, stamping bool) error {
	var wanted sets.Set[*corev1.Pod]
	if stamping && m.entry != nil {
		wanted = sets.New(decide.PodsToStamp(m.entry)...)
	}
	poolUnknown := m.entry == nil && (m.node == nil || m.node.Labels[v1.NodePoolLabelKey] != "")
	var errs []error
	for _, pod := range m.pods {
		switch {
		case stamping && !podutils.IsActive(pod):
		case wanted.Has(pod), stamping && poolUnknown && marks.Held(pod):
			errs = append(errs, h.write(ctx, h.podRefusals, new(*pod), h.stamper.stamp))
		case marks.HasHoldRecord(pod):
			errs = append(errs, h.write(ctx, h.podRefusals, new(*pod), marks.Release))
		}
	}
	return errors.Join(errs...)
}

// reopen takes away the taint that a companion with --on-completion has left, which nothing else would.
func (h *holder) reopen(ctx context.Context, m machine) error {
	if m.entry == nil || m.entry.Leaving() || m.entry.TaintMode == inventory.Open || !h.role.await(ctx) || !h.serves(m) {
		return nil
	}
	return h.patch(ctx, h.nodeRefusals, steering.Marking{}.Apply(m.entry), locked.Patch(m.node))
}

// write takes a shallow copy of a cached object. The lock keeps it from taking a do-not-disrupt that a user has just
// written for its own.
func (h *holder) write(ctx context.Context, refusals *refusal.Pauses, object client.Object, change func(metav1.Object) bool) error {
	before := object.GetAnnotations()
	if !change(object) {
		return nil
	}
	changed := object.DeepCopyObject().(client.Object)
	object.SetAnnotations(before)
	return h.patch(ctx, refusals, changed, locked.Patch(object))
}

func (h *holder) patch(ctx context.Context, refusals *refusal.Pauses, changed client.Object, patch client.Patch) error {
	if refusals.Paused(changed) {
		return nil
	}
	switch err := h.writer.Patch(ctx, changed, patch); {
	case err == nil:
		log.FromContext(ctx).V(1).Info("wrote do-not-disrupt", "object", klog.KObj(changed), "held", marks.Held(changed))
		return nil
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || refusals.Refused(ctx, changed, err):
		return nil // The change that causes a conflict brings another reconcile, and nextLook brings one after a refusal.
	default:
		return fmt.Errorf("writing do-not-disrupt on %s, %w", klog.KObj(changed), err)
	}
}

// nextLook is the time until a pod may lose its protection or a refused write is tried again, or 0 if neither will happen.
func (h *holder) nextLook(m machine) time.Duration {
	now := h.source.Clock.Now()
	var times []time.Time
	if m.node != nil && h.nodeRefusals.Paused(m.node) || lo.SomeBy(m.pods, func(pod *corev1.Pod) bool { return h.podRefusals.Paused(pod) }) {
		times = append(times, now.Add(refusal.Pause))
	}
	if m.entry != nil && m.entry.Deleting && m.entry.Waiting() {
		times = append(times, now.Add(noticePeriod))
	}
	if m.entry != nil {
		for _, pod := range m.entry.Awaited {
			times = append(times, m.entry.DeadlineOf(pod), inventory.StuckOn(pod, m.node).Deadline)
		}
	}
	if times = lo.Compact(times); len(times) == 0 {
		return 0
	}
	return max(time.Millisecond, lo.Earliest(times...).Sub(now))
}
