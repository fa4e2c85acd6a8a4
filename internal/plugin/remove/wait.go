package remove

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

func (r *Remover) await(ctx context.Context, kube cluster.Client, req *Request) error {
	left, start := slices.Concat(req.fresh, req.underway), time.Now()
	return wait.PollUntilContextCancel(ctx, waitInterval, true, func(ctx context.Context) (_ bool, err error) {
		switch left, err = remaining(ctx, kube, req.NodePool.Name, left); {
		case err != nil:
			return false, err
		case len(left) == 0:
			_, _ = fmt.Fprintln(r.ErrOut, "The nodes are gone.")
			return true, nil
		case r.Timeout > 0 && time.Since(start) >= r.Timeout:
			return false, exit.With(exit.TimedOut, "still there after %s: %s; the removal goes on, see kubectl scaledown why %s", r.Timeout, print.Some(print.NamesOf(left)), left[0].Name())
		default:
			return false, nil
		}
	})
}

// remaining returns the nodes that still exist, and fails if one is no longer going.
func remaining(ctx context.Context, c cluster.Client, poolName string, nodes []*inventory.Node) ([]*inventory.Node, error) {
	// The pool first: a request that was met is cleared only after its NodeClaims have been deleted.
	pool := &v1.NodePool{}
	if err := c.Get(ctx, client.ObjectKey{Name: poolName}, pool); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("getting nodepool %s, %w", poolName, err)
	}
	claims, err := c.NodeClaims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: poolName})
	if err != nil {
		return nil, err
	}
	byName := lo.KeyBy(claims, func(claim *v1.NodeClaim) string { return claim.Name })
	going := marks.UIDs(pool, marks.RemoveNextAnnotationKey).Union(marks.UIDs(pool, marks.RemovingAnnotationKey))
	var left []*inventory.Node
	for _, n := range nodes {
		claim := byName[n.Claim.Name]
		if claim == nil || claim.UID != n.Claim.UID {
			continue
		}
		record, _ := marks.RequestOf(claim)
		stillGoing := n.Deleting || !claim.DeletionTimestamp.IsZero() || going.Has(claim.UID) || record != nil && lo.FromPtr(pool.Spec.Replicas) <= record.Replicas
		if pool.UID != "" && !stillGoing {
			return nil, fmt.Errorf("node %s stays: its removal was taken back, as happens when the replicas of NodePool %s rise again", n.Name(), poolName)
		}
		left = append(left, n)
	}
	return left, nil
}
