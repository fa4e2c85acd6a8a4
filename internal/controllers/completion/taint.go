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

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// marked reports whether a Node has our taint or our record.
func marked(node *corev1.Node) bool {
	admission, _ := inventory.TaintModeOf(node)
	return admission != inventory.Open || lo.HasKey(node.Annotations, marks.ClosedAnnotationKey)
}

func (c *Controller) apply(ctx context.Context, inv *inventory.Inventory, unwanted steering.Unwanted) error {
	daemonSets := &appsv1.DaemonSetList{}
	if err := c.source.Cache.List(ctx, daemonSets, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing daemonsets, %w", err)
	}
	openFor := c.reopening.Open(inv, unwanted)
	c.overwritten = map[string]string{}
	var errs []error
	var warnings []podWarning
	for _, n := range inv.Nodes {
		if n.Node == nil {
			continue
		}
		closer := steering.Closer{Now: c.source.Clock.Now(), DaemonSets: daemonSets.Items}
		state := n.TaintState
		var err error
		switch {
		case n.Leaving() && n.Closure != nil:
			state, err = c.mark(ctx, n, closer.MarkLeaving(n))
		case !n.Leaving() && (unwanted[n] != steering.None || marked(n.Node)):
			state, err = c.mark(ctx, n, closer.Mark(n, unwanted[n], openFor[n] != nil))
			c.announce(ctx, n, state, unwanted[n], openFor[n])
		}
		errs, warnings = append(errs, err), append(warnings, warningsFor(n, state, inv.Now)...)
	}
	c.tell(warnings)
	return errors.Join(errs...)
}

// mark returns the state that the Node has afterwards. A new deadline goes on record only once its pods have been told.
func (c *Controller) mark(ctx context.Context, n *inventory.Node, marking steering.Marking) (inventory.TaintState, error) {
	if c.refusals.Paused(n.Node, c.source.Clock.Now()) {
		return n.TaintState, nil
	}
	var untold error
	if deadline := lo.FromPtr(marking.Closure).Deadline; !deadline.IsZero() && !deadline.Equal(n.Deadline) {
		if c.wouldBeRefused(ctx, n, marking) {
			return n.TaintState, nil
		}
		if untold = c.deliverDeadline(ctx, n, deadline); untold != nil {
			marking.Closure.Wait, marking.Closure.Deadline = lo.FromPtr(n.Closure).Wait, lo.FromPtr(n.Closure).Deadline
		}
	}
	changed := marking.Apply(n)
	if changed == nil {
		return n.TaintState, untold
	}
	err := c.writer.Patch(ctx, changed, client.MergeFromWithOptions(n.Node, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || c.refusals.Refused(ctx, n.Node, err, c.source.Clock.Now()) {
		return n.TaintState, untold // A change that got in first brings another pass.
	} else if err != nil {
		return n.TaintState, fmt.Errorf("setting taint %s on node %s, %w", apis.AwaitingCompletionTaintKey, changed.Name, err)
	}
	c.overwritten[changed.Name] = n.Node.ResourceVersion
	return inventory.TaintStateOf(changed), untold
}

// wouldBeRefused keeps a companion that may not write Nodes from announcing a deadline that never starts. Karpenter
// itself cannot work without that right.
func (c *Controller) wouldBeRefused(ctx context.Context, n *inventory.Node, marking steering.Marking) bool {
	changed := marking.Apply(n)
	if !c.source.Keys.Companion.Runs || changed == nil {
		return false
	}
	return c.refusals.Refused(ctx, n.Node, c.writer.Patch(ctx, changed, client.MergeFrom(n.Node), client.DryRunAll), c.source.Clock.Now())
}
