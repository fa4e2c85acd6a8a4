package replace

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// replaceInterval is longer than remove's, because each look lists Nodes too and a rollout can take hours.
const replaceInterval = 3 * time.Second

func (r *replacer) await(ctx context.Context, kube cluster.Client, nodes []*inventory.Node) error {
	left, start := nodes, r.Clock.Now()
	err := wait.PollUntilContextCancel(ctx, replaceInterval, true, func(ctx context.Context) (_ bool, err error) {
		before := len(left)
		switch left, err = unreplaced(ctx, kube, left); {
		case err != nil:
			return false, err
		case len(left) == 0:
			_, _ = fmt.Fprintln(r.ErrOut, "The old nodes are gone.")
			return true, nil
		case r.Timeout > 0 && r.Clock.Since(start) >= r.Timeout:
			return false, exit.With(exit.TimedOut, "still there after %s: %s; the replacement goes on, see kubectl scaledown why %s", r.Timeout, print.Some(print.NamesOf(left)), left[0].Name())
		case len(left) < before:
			_, _ = fmt.Fprintf(r.ErrOut, "Gone: %d of %d.\n", len(nodes)-len(left), len(nodes))
		}
		return false, nil
	})
	// The usual advice is to repeat the command, but a selector would then match the replacements too.
	if err != nil && ctx.Err() != nil {
		return exit.With(exit.Interrupted, "interrupted; the replacement goes on, see kubectl scaledown why")
	}
	return err
}

// unreplaced returns the nodes that still exist, and fails if one is no longer going.
func unreplaced(ctx context.Context, c cluster.Client, nodes []*inventory.Node) ([]*inventory.Node, error) {
	s, err := c.Glance(ctx, lo.UniqMap(nodes, func(n *inventory.Node, _ int) string { return n.Claim.Labels[v1.NodePoolLabelKey] })...)
	if err != nil {
		return nil, err
	}
	awaited := cluster.UIDsOf(nodes)
	left := lo.Filter(s.Nodes(), func(n *inventory.Node, _ int) bool { return awaited.Has(n.Claim.UID) })
	if staying := lo.Filter(left, func(n *inventory.Node, _ int) bool { return stays(n) }); len(staying) > 0 {
		return nil, fmt.Errorf("no longer to be replaced: %s; the request was taken back, or was on a member of the group that has gone by itself", print.Some(print.NamesOf(staying)))
	}
	return left, nil
}

// stays reports whether a node is no longer to be replaced. One whose pool has been deleted goes with that.
func stays(n *inventory.Node) bool {
	return n.Pool != nil && inventory.BelongsTo(n.Claim, n.Pool.NodePool) && !n.Leaving() && !n.DriftedWithGroup()
}
