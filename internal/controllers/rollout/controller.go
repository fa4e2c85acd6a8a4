// Package rollout steers new pods off drifted nodes, so that a rollout moves each pod once.
//
// Core is meant to see this taint, unlike awaiting-completion. It takes it for a hard one, and so launches a
// replacement instead of counting on the spare room of a node that is about to go as well.
package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/apply/taints"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	// delay is the time from a change to the pass that sees it.
	delay = time.Second
	// period catches what no watch announces, such as a budget's schedule. It is below the rest between two of core's
	// passes, so that the nodes are steered by the pass after the one that has waited for that.
	period         = 5 * time.Second
	parallelWrites = 10
)

// Controller keeps the taint on the nodes that the decisions name. Switched off, it only takes the taint away.
type Controller struct {
	engine  *engine.Engine
	taints  *taints.Writer
	enabled bool
}

// NewController returns a Controller. Unless it is enabled, it only removes the taints that an earlier run left.
func NewController(engine *engine.Engine, kube client.Writer, clk clock.Clock, enabled bool) *Controller {
	return &Controller{
		engine: engine, enabled: enabled,
		taints: taints.NewWriter(kube, clk, "not steering new pods off the drifted nodes that may not be written"),
	}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.rollout" }

// Reconcile brings all Nodes up to date.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	plan, err := c.engine.Recent(ctx, delay)
	if err != nil {
		return reconciler.Result{}, err
	}
	steered := plan.SteeredForDrift()
	wrong := lo.Filter(plan.Inventory.Nodes, func(n *inventory.Node, _ int) bool {
		return n.Node != nil && !n.Deleting && inventory.HasDriftedTaint(n.Node) != (c.enabled && steered.Has(n))
	})
	errs := make([]error, len(wrong))
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(wrong), func(i int) {
		_, errs[i] = c.taints.Patch(ctx, wrong[i].Node, toggled(wrong[i].Node))
	})
	if len(wrong) > 0 || c.enabled && slices.ContainsFunc(plan.Inventory.Nodes, (*inventory.Node).Drifted) {
		return reconciler.Result{RequeueAfter: period}, errors.Join(errs...)
	}
	return reconciler.Result{}, nil
}

// toggled returns a copy of the Node that has the taint if the Node has not, and the other way round.
func toggled(node *corev1.Node) *corev1.Node {
	changed := node.DeepCopy()
	changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == apis.DriftedTaintKey })
	if !inventory.HasDriftedTaint(node) {
		changed.Spec.Taints = append(changed.Spec.Taints, corev1.Taint{Key: apis.DriftedTaintKey, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	return changed
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	onChange := debounce.After(delay, func(object client.Object) bool {
		switch object := object.(type) {
		case *corev1.Node:
			return inventory.HasDriftedTaint(object)
		case *v1.NodeClaim:
			return c.enabled && inventory.IsTrue(object, v1.ConditionTypeDrifted)
		default:
			return c.enabled
		}
	})
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		Watches(&v1.NodePool{}, onChange).
		Watches(&v1.NodeClaim{}, onChange).
		Watches(&corev1.Node{}, onChange).
		WithOptions(debounce.Options(delay)).
		Complete(singleton.AsReconciler(c))
}
