package fencing

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
)

// bindTime is how long the scheduler gets to see a taint, and to bind the pods that it had placed before.
const bindTime = time.Second

// taintNodes keeps new pods off the nodes that are still to be deleted. The fence's record lists them, so whoever ends
// the fence finds the taints.
func (f Pool) taintNodes(ctx context.Context) error {
	pool, err := f.readPool(ctx)
	if err != nil {
		return err
	}
	for _, n := range fence.Undeleted(pool, f.Fence) {
		if !fence.TakesPods(n) {
			continue
		}
		if err := f.setTaints(ctx, n.Node, marks.FenceTaint); apierrors.IsForbidden(err) {
			return exit.Refuse("new pods must be kept off node %s, which needs the right to patch nodes, or a cordon (%v)", n.Name(), err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (f Pool) untaint(ctx context.Context, nodes []*inventory.Node) error {
	for _, n := range nodes {
		if !fence.Tainted(n) {
			continue
		}
		if err := f.setTaints(ctx, n.Node); err != nil {
			return err
		}
	}
	return nil
}

// setTaints replaces the fence's taints on a Node. It writes under a lock, because a patch replaces the whole list.
func (f Pool) setTaints(ctx context.Context, node *corev1.Node, taints ...corev1.Taint) error {
	err := locked.Retry(func() error {
		// Listing spares the command the right to get a Node.
		live, err := cluster.List[*corev1.Node](ctx, f.Client, "nodes", &corev1.NodeList{}, client.MatchingFields{"metadata.name": node.Name})
		if err != nil || len(live) == 0 || live[0].UID != node.UID {
			return err
		}
		patch := locked.Patch(live[0])
		live[0].Spec.Taints = append(slices.DeleteFunc(live[0].Spec.Taints, fence.IsTaint), taints...)
		return f.Patch(ctx, live[0], patch)
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("changing the taints of node %s, %w", node.Name, err)
	}
	return nil
}
