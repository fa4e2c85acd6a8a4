package companion

import (
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
)

// This file says when the holder looks at a node.

const (
	parallelNodes = 16
	retryDelay    = 100 * time.Millisecond
	// noticePeriod is how often a drain that waits for jobs is looked at. A provider's notice of an interruption can
	// arrive after its delete, and changes none of the node's objects.
	noticePeriod = time.Second
)

func (h *holder) Register(_ context.Context, m manager.Manager) error {
	options := debounce.Options(retryDelay)
	options.MaxConcurrentReconciles = parallelNodes
	return controllerruntime.NewControllerManagedBy(m).
		Named("companion.holds").
		For(&corev1.Node{}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(h.nodeOfPod)).
		Watches(&v1.NodeClaim{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, claim client.Object) []reconcile.Request {
			return requests(lo.Compact([]string{claim.(*v1.NodeClaim).Status.NodeName})...)
		})).
		Watches(&v1.NodePool{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, pool client.Object) []reconcile.Request {
			return requests(h.nodeNames(ctx, client.MatchingLabels{v1.NodePoolLabelKey: pool.GetName()})...)
		}), builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		WatchesRawSource(source.TypedChannel(h.woken, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, node string) []reconcile.Request {
			return requests(node)
		}))).
		WithOptions(options).
		Complete(h)
}

func (h *holder) nodeOfPod(_ context.Context, object client.Object) []reconcile.Request {
	pod := object.(*corev1.Pod)
	asks, stamping := h.source.Keys.Pod(pod), h.stamps() && !h.role.standingDown()
	mayNeedStamp := asks.OnCompletionKey != "" || asks.DoNotDisruptKey != "" || asks.DependsOnPool() && h.source.Keys.Companion.OnCompletion
	if !marks.HasHoldRecord(pod) && (!stamping || !mayNeedStamp || pod.Spec.NodeName == "") {
		return nil
	}
	return requests(pod.Spec.NodeName)
}

// setKeepers takes the Nodes that floors need, or nil if those are not known.
func (h *holder) setKeepers(ctx context.Context, keepers sets.Set[string]) {
	if before := *h.keepers.Swap(&keepers); before == nil && keepers != nil {
		h.wakeAll(ctx)
	} else {
		h.wake(ctx, before.SymmetricDifference(keepers).UnsortedList())
	}
}

func (h *holder) wakeAll(ctx context.Context) { h.wake(ctx, append(h.nodeNames(ctx), "")) }

func (h *holder) wake(ctx context.Context, nodes []string) {
	for _, node := range nodes {
		select {
		case h.woken <- event.TypedGenericEvent[string]{Object: node}:
		case <-ctx.Done():
		}
	}
}

func (h *holder) nodeNames(ctx context.Context, selector ...client.ListOption) []string {
	nodes := &corev1.NodeList{}
	if err := h.source.Cache.List(ctx, nodes, append(selector, client.UnsafeDisableDeepCopy)...); err != nil {
		log.FromContext(ctx).Error(err, "failed listing nodes")
	}
	return lo.Map(nodes.Items, func(node corev1.Node, _ int) string { return node.Name })
}

func requests(nodes ...string) []reconcile.Request {
	return lo.Map(nodes, func(node string, _ int) reconcile.Request {
		return reconcile.Request{NamespacedName: client.ObjectKey{Name: node}}
	})
}
