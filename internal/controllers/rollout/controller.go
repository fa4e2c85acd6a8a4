// Package rollout steers new pods off drifted nodes, so that a rollout moves each pod once.
//
// Core is meant to see this taint, unlike awaiting-completion. It takes it for a hard one, and so launches a
// replacement instead of counting on the spare room of a node that is about to go as well.
package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/apply/taints"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/refusal"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Controller keeps the taint on drifted nodes. Switched off, it only takes the taint away.
type Controller struct {
	kube          client.Client
	taints        *taints.Writer
	cloudProvider cloudprovider.CloudProvider
	enabled       bool
}

// NewController returns a Controller. Unless it is enabled, it only removes the taints that an earlier run left.
func NewController(kube client.Client, clk clock.Clock, cloudProvider cloudprovider.CloudProvider, enabled bool) *Controller {
	return &Controller{
		kube: kube, cloudProvider: cloudProvider, enabled: enabled,
		taints: taints.NewWriter(kube, clk, "not steering new pods off the drifted nodes that may not be written"),
	}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.rollout" }

// Reconcile brings one Node up to date.
func (c *Controller) Reconcile(ctx context.Context, node *corev1.Node) (reconcile.Result, error) {
	if !nodeutils.IsManaged(node, c.cloudProvider) || !node.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil
	}
	claims, err := nodeutils.GetNodeClaims(ctx, c.kube, node)
	if err != nil {
		return reconcile.Result{}, err
	}
	want := c.enabled && len(claims) == 1 && inventory.IsTrue(claims[0], v1.ConditionTypeDrifted)
	if want == slices.ContainsFunc(node.Spec.Taints, isOurs) {
		return reconcile.Result{}, nil
	}
	changed := node.DeepCopy()
	if changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, isOurs); want {
		changed.Spec.Taints = append(changed.Spec.Taints, corev1.Taint{Key: apis.DriftedTaintKey, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	_, err = c.taints.Patch(ctx, node, changed)
	if err == nil && c.taints.Paused(node) {
		return reconcile.Result{RequeueAfter: refusal.Pause}, nil
	}
	return reconcile.Result{}, err
}

func isOurs(taint corev1.Taint) bool { return taint.Key == apis.DriftedTaintKey }

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	b := controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		For(&corev1.Node{}, builder.WithPredicates(predicate.NewPredicateFuncs(func(o client.Object) bool {
			node, ok := o.(*corev1.Node)
			return c.enabled || ok && slices.ContainsFunc(node.Spec.Taints, isOurs)
		})))
	if c.enabled {
		b = b.Watches(&v1.NodeClaim{}, nodeutils.NodeClaimEventHandler(m.GetClient()))
	}
	return b.Complete(reconcile.AsReconciler(m.GetClient(), c))
}
