package plugin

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
)

func (r *remover) await(ctx context.Context, kube cluster, req *request) error {
	left, start := slices.Concat(req.fresh, req.underway), time.Now()
	return wait.PollUntilContextCancel(ctx, waitInterval, true, func(ctx context.Context) (_ bool, err error) {
		switch left, err = kube.remaining(ctx, req.nodePool.Name, left); {
		case err != nil:
			return false, err
		case len(left) == 0:
			_, _ = fmt.Fprintln(r.ErrOut, "The nodes are gone.")
			return true, nil
		case r.timeout > 0 && time.Since(start) >= r.timeout:
			return false, fail(exitTimedOut, "still there after %s: %s; the removal goes on, see kubectl scaledown why %s", r.timeout, some(namesOf(left)), left[0].Name())
		default:
			return false, nil
		}
	})
}

// remaining returns the nodes that still exist, and fails if one is no longer going.
func (c cluster) remaining(ctx context.Context, poolName string, nodes []*inventory.Node) ([]*inventory.Node, error) {
	// The pool first: a request that was met is cleared only after its NodeClaims have been deleted.
	pool := &v1.NodePool{}
	if err := c.Get(ctx, client.ObjectKey{Name: poolName}, pool); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("getting nodepool %s, %w", poolName, err)
	}
	claims, err := c.nodeClaims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: poolName})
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
