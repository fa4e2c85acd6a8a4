// Package wake makes core look at consolidation again when something has changed that only the extension gives a
// meaning to, or that core overlooks. Core would otherwise trust its last verdict for five minutes.
package wake

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// echoDelay is the time to a second call. A node that was nominated for a short job is no candidate until 20 seconds later.
const echoDelay = 25 * time.Second

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Controller watches for such changes.
type Controller struct {
	cache client.Reader
	keys  keys.Reader
	wake  func()
	// released holds the names of Nodes on which a protected job has ended. Core does not notice when their
	// consolidateAfter runs out.
	released sync.Map
}

// NewController returns a Controller that calls wake to have core's MarkUnconsolidated called before its next pass.
func NewController(cache client.Reader, reader keys.Reader, wake func()) *Controller {
	return &Controller{cache: cache, keys: reader, wake: wake}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.wake" }

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	onChange := handler.Funcs{
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			if c.matters(ctx, e.ObjectOld, e.ObjectNew) {
				q.Add(reconcile.Request{})
				// Changes within the same second share an echo.
				q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: time.Now().Format(time.TimeOnly)}}, echoDelay)
			}
		},
	}
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		Watches(&v1.NodePool{}, onChange).
		Watches(&v1.NodeClaim{}, onChange).
		Watches(&corev1.Node{}, onChange).
		Watches(&corev1.Pod{}, onChange).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			c.wake()
			c.forgetGone(ctx)
			return reconcile.Result{}, nil
		}))
}

// forgetGone drops the Nodes that no longer exist from released. It does not rely on a Node's delete event, which can
// come before that of its last pod's end.
func (c *Controller) forgetGone(ctx context.Context) {
	for name := range c.released.Range {
		if apierrors.IsNotFound(c.cache.Get(ctx, client.ObjectKey{Name: name.(string)}, &corev1.Node{}, client.UnsafeDisableDeepCopy)) {
			c.released.Delete(name)
		}
	}
}

func (c *Controller) matters(ctx context.Context, before, after client.Object) bool {
	switch after := after.(type) {
	case *v1.NodePool:
		// While no pool is Ready, as after any edit, every simulation fails, and core takes that for a no.
		was, _ := before.(*v1.NodePool)
		return ready(after) && (!ready(was) || was.Generation != after.Generation) || !reflect.DeepEqual(c.keys.Pool(before.GetAnnotations()), c.keys.Pool(after.Annotations))
	case *v1.NodeClaim:
		was, _ := before.(*v1.NodeClaim)
		_, released := c.released.Load(after.Status.NodeName)
		return c.nodeKeysChanged(before, after) ||
			released && !inventory.IsTrue(was, v1.ConditionTypeConsolidatable) && inventory.IsTrue(after, v1.ConditionTypeConsolidatable)
	case *corev1.Node:
		was, _ := before.(*corev1.Node)
		admissionWas, _ := inventory.TaintModeOf(was)
		admission, _ := inventory.TaintModeOf(after)
		takesPodsAgain := admissionWas == inventory.Closed && admission != inventory.Closed ||
			inventory.HasDriftedTaint(was) && !inventory.HasDriftedTaint(after)
		return c.nodeKeysChanged(before, after) || takesPodsAgain
	case *corev1.Pod:
		was, _ := before.(*corev1.Pod)
		asks := c.keys.Pod(after)
		if podutils.IsActive(was) && !podutils.IsActive(after) && c.protected(ctx, after, asks) {
			c.released.Store(after.Spec.NodeName, true)
			return true
		}
		return !reflect.DeepEqual(c.keys.Pod(was), asks)
	default:
		return false
	}
}

// ready reports whether the pool is Ready. It asks a copy, since core's StatusConditions writes to the object.
func ready(pool *v1.NodePool) bool {
	return pool.DeepCopy().StatusConditions().IsTrue(status.ConditionReady)
}

func (c *Controller) nodeKeysChanged(before, after client.Object) bool {
	return !reflect.DeepEqual(c.keys.Node(before.GetAnnotations()), c.keys.Node(after.GetAnnotations()))
}

// protected reports whether one of the extension's keys protected the pod.
func (c *Controller) protected(ctx context.Context, pod *corev1.Pod, asks keys.Pod) bool {
	if asks.OnCompletionKey != "" || asks.DoNotDisruptKey != "" {
		return true
	}
	node, pool := &corev1.Node{}, &v1.NodePool{}
	return asks.DependsOnPool() &&
		c.cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node, client.UnsafeDisableDeepCopy) == nil &&
		c.cache.Get(ctx, client.ObjectKey{Name: node.Labels[v1.NodePoolLabelKey]}, pool, client.UnsafeDisableDeepCopy) == nil &&
		asks.OnCompletion(c.keys.Pool(pool.Annotations))
}
