package engine

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/singleton"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// This file joins the engine to a manager: what it hears of the cluster, and whom it wakes.

// recordDelay is the time from a node's delete to the cycle that puts it on record. Core takes at least five seconds to
// terminate a node, so the record is there first.
const recordDelay = time.Second

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Name implements operatorpkg's controller.Controller.
func (e *Engine) Name() string { return "scaledown.engine" }

// Register runs the engine for as long as the manager leads.
func (e *Engine) Register(_ context.Context, m manager.Manager) error {
	e.watching.Store(true)
	if err := m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		e.Run(log.IntoContext(ctx, m.GetLogger().WithValues("controller", e.Name())))
		return nil
	})); err != nil {
		return err
	}
	// With core's warm-up a standby would watch too, and report to an engine that does not run.
	options := debounce.Options(recordDelay)
	options.EnableWarmup = new(false)
	return controllerruntime.NewControllerManagedBy(m).
		Named(e.Name()).
		WatchesRawSource(singleton.Source()).
		Watches(&v1.NodeClaim{}, handler.Funcs{UpdateFunc: onClaimUpdate, DeleteFunc: e.onClaimDelete}).
		Watches(&corev1.Pod{}, e.onPods(m.GetClient())).
		WithOptions(options).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			_, err := e.Plan(ctx)
			return reconcile.Result{}, err
		}))
}

func onClaimUpdate(_ context.Context, update event.UpdateEvent, q queue) {
	if update.ObjectOld.GetDeletionTimestamp() == nil && update.ObjectNew.GetDeletionTimestamp() != nil {
		q.AddAfter(reconcile.Request{}, recordDelay)
	}
}

func (e *Engine) onClaimDelete(ctx context.Context, deletion event.DeleteEvent, q queue) {
	claim, ok := deletion.Object.(*v1.NodeClaim)
	if ok && e.config.Source.NodeClasses.Has(claim.Spec.NodeClassRef.GroupKind()) {
		e.Report(removal.Vanished{Claim: claim, Interruption: e.config.Source.Interruptions.Of(ctx, claim).For(claim)})
		q.AddAfter(reconcile.Request{}, recordDelay)
	}
}

// onPods reports the pods that a drain ends, most of which are gone before the next inventory.
func (e *Engine) onPods(cache client.Reader) handler.EventHandler {
	report := func(ctx context.Context, object client.Object) {
		pod, ok := object.(*corev1.Pod)
		if ok && !podutils.IsTerminal(pod) && podutils.IsScheduled(pod) && (removal.Disrupted(pod) || draining(ctx, cache, pod.Spec.NodeName)) {
			e.Report(removal.PodEnded{Pod: pod})
		}
	}
	return handler.Funcs{
		UpdateFunc: func(ctx context.Context, update event.UpdateEvent, _ queue) {
			if update.ObjectOld.GetDeletionTimestamp() == nil && update.ObjectNew.GetDeletionTimestamp() != nil {
				report(ctx, update.ObjectNew)
			}
		},
		DeleteFunc: func(ctx context.Context, deletion event.DeleteEvent, _ queue) {
			// A pod that was told to stop earlier has been judged then.
			if deletion.Object.GetDeletionTimestamp() == nil {
				report(ctx, deletion.Object)
			}
		},
	}
}

// draining covers the pods that core deletes at the end of a terminationGracePeriod, which get no such condition.
func draining(ctx context.Context, cache client.Reader, name string) bool {
	node := &corev1.Node{}
	return cache.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy) == nil && node.DeletionTimestamp != nil
}

type subscriber struct {
	work removal.Work
	wake chan event.TypedGenericEvent[removal.Work]
}

// wake never waits: a subscriber whose channel is full is about to make a pass.
func (l *loop) wake(due sets.Set[removal.Work]) {
	for _, s := range l.subscribers {
		if due.Has(s.work) {
			select {
			case s.wake <- event.TypedGenericEvent[removal.Work]{Object: s.work}:
			default:
			}
		}
	}
}

// Wakes returns a source that starts a pass of a writer, after the delay, when a plan has such work. A writer whose own
// pass brings a cycle needs a delay, or it would never rest while its work lasts.
func (e *Engine) Wakes(work removal.Work, delay time.Duration) source.Source {
	s := &subscriber{work: work, wake: make(chan event.TypedGenericEvent[removal.Work], 1)}
	e.inbox <- message{subscribe: s}
	return source.Channel(s.wake, handler.TypedFuncs[removal.Work, reconcile.Request]{
		GenericFunc: func(_ context.Context, _ event.TypedGenericEvent[removal.Work], q queue) {
			q.AddAfter(reconcile.Request{}, delay)
		},
	})
}
