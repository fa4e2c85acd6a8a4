// Package debounce drives a controller that looks at the whole cluster in each pass, however many objects have changed.
package debounce

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// maxBackoff keeps a run of failures from delaying the recovery by minutes.
const maxBackoff = 30 * time.Second

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// After starts one pass some time after the first change that matters. The changes until then share it.
func After(delay time.Duration, matters func(client.Object) bool) handler.EventHandler {
	enqueue := func(q queue, object client.Object) {
		if matters(object) {
			q.AddAfter(reconcile.Request{}, delay)
		}
	}
	return handler.Funcs{
		CreateFunc:  func(_ context.Context, e event.CreateEvent, q queue) { enqueue(q, e.Object) },
		UpdateFunc:  func(_ context.Context, e event.UpdateEvent, q queue) { enqueue(q, e.ObjectNew) },
		DeleteFunc:  func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(q, e.Object) },
		GenericFunc: func(_ context.Context, e event.GenericEvent, q queue) { enqueue(q, e.Object) },
	}
}

// Always is After for any change.
func Always(delay time.Duration) handler.EventHandler {
	return After(delay, func(client.Object) bool { return true })
}

// Options retries a failed pass no sooner than after the delay.
func Options(delay time.Duration) controller.Options {
	return controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](delay, maxBackoff)}
}
