package completion

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// marked reports whether a Node has our taint or our record.
func marked(node *corev1.Node) bool {
	admission, _ := inventory.AdmissionOf(node)
	return admission != inventory.Open || lo.HasKey(node.Annotations, apis.ClosedAnnotationKey)
}

func (c *Controller) apply(ctx context.Context, inv *inventory.Inventory, unwanted plan.Unwanted) error {
	daemonSets := &appsv1.DaemonSetList{}
	if err := c.source.Cache.List(ctx, daemonSets, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing daemonsets, %w", err)
	}
	guests := c.reopening.Open(inv, unwanted)
	c.overwritten = map[string]string{}
	var errs []error
	var warnings []podWarning
	for _, n := range inv.Nodes {
		if n.Node == nil {
			continue
		}
		closer := plan.Closer{Now: c.source.Clock.Now(), DaemonSets: daemonSets.Items}
		var changed *corev1.Node
		switch {
		case n.Leaving() && n.Closure == nil:
		case n.Leaving():
			changed = closer.MarkLeaving(n).Apply(n)
		case unwanted[n] != plan.Wanted || marked(n.Node):
			changed = closer.Mark(n, unwanted[n], guests[n] != nil).Apply(n)
		}
		state := n.TaintState
		if written, err := c.write(ctx, n, changed); written {
			state = inventory.TaintStateOf(changed)
			c.announce(ctx, n, state, unwanted[n], guests[n])
		} else if errs = append(errs, err); changed != nil {
			continue // The pods are told once the deadline is on record.
		}
		warnings = append(warnings, warningsFor(n, state, inv.Now)...)
	}
	c.tell(warnings)
	return errors.Join(errs...)
}

func (c *Controller) write(ctx context.Context, n *inventory.Node, changed *corev1.Node) (written bool, err error) {
	if changed == nil {
		return false, nil
	}
	err = c.writer.Patch(ctx, changed, client.MergeFromWithOptions(n.Node, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil // The change that got in first brings another pass.
	} else if err != nil {
		return false, fmt.Errorf("setting taint %s on node %s, %w", apis.AwaitingCompletionTaintKey, changed.Name, err)
	}
	c.overwritten[changed.Name] = n.Node.ResourceVersion
	return true, nil
}
