// Package warnings gives each unusable annotation one Warning event on its object.
package warnings

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/keys"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// warning is the unit of work. It is queued when a value turns bad, so nothing needs to remember what has been said.
type warning struct {
	object  client.Object
	problem keys.Problem
}

type queue = workqueue.TypedRateLimitingInterface[warning]

// Controller publishes the warnings.
type Controller struct {
	recorder events.Recorder
}

// NewController returns a Controller.
func NewController(recorder events.Recorder) *Controller {
	return &Controller{recorder: recorder}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.warnings" }

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	onNewProblem := handler.TypedFuncs[client.Object, warning]{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { c.enqueue(q, e.Object, nil) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			c.enqueue(q, e.ObjectNew, c.problems(e.ObjectOld))
		},
	}
	return builder.TypedControllerManagedBy[warning](m).
		Named(c.Name()).
		Watches(&v1.NodeClaim{}, onNewProblem).
		Watches(&corev1.Node{}, onNewProblem).
		Complete(reconcile.TypedFunc[warning](c.publish))
}

func (c *Controller) enqueue(q queue, object client.Object, known []keys.Problem) {
	for _, problem := range c.problems(object) {
		if !slices.Contains(known, problem) {
			q.Add(warning{object: object, problem: problem})
		}
	}
}

func (c *Controller) problems(object client.Object) []keys.Problem {
	return keys.ForNode(object.GetAnnotations()).Problems
}

func (c *Controller) publish(_ context.Context, w warning) (reconcile.Result, error) {
	c.recorder.Publish(events.Event{
		InvolvedObject: w.object,
		Type:           corev1.EventTypeWarning,
		Reason:         apis.EventInvalidAnnotation,
		Message:        w.problem.String(),
	})
	return reconcile.Result{}, nil
}
