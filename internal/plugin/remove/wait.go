package remove

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

const waitInterval = time.Second

func (r *Remover) await(ctx context.Context, kube cluster.Client, req *request) error {
	awaited, start := cluster.UIDsOf(slices.Concat(req.fresh, req.underway)), r.Clock.Now()
	return wait.PollUntilContextCancel(ctx, waitInterval, true, func(ctx context.Context) (bool, error) {
		s, err := kube.Glance(ctx, req.nodePool.Name)
		if err != nil {
			return false, err
		}
		left := lo.Filter(s.Nodes(), func(n *inventory.Node, _ int) bool { return awaited.Has(n.Claim.UID) })
		if n, found := lo.Find(left, stays); found {
			return false, fmt.Errorf("node %s stays: its removal was taken back, as happens when the replicas of NodePool %s rise again",
				n.Name(), req.nodePool.Name)
		}
		switch {
		case len(left) == 0:
			_, _ = fmt.Fprintln(r.ErrOut, "The nodes are gone.")
			return true, nil
		case r.Timeout > 0 && r.Clock.Since(start) >= r.Timeout:
			return false, exit.With(exit.TimedOut, "still there after %s: %s; the removal goes on, see kubectl scaledown why %s",
				r.Timeout, print.Some(print.NamesOf(left)), left[0].Name())
		}
		return false, nil
	})
}

// stays reports whether a node that was to go no longer is. One whose pool has been deleted goes with that. A mark looks
// pending where the controller has renewed it since the pool was read.
func stays(n *inventory.Node) bool {
	if n.Pool == nil || !inventory.BelongsTo(n.Claim, n.Pool.NodePool) {
		return false
	}
	return !n.Deleting && !n.Committed && !n.Named && !pending(n.Pool.NodePool, n.Claim)
}
