package plugin

import (
	"context"
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// replaceInterval is longer than remove's, because each look lists Nodes too and a rollout can take hours.
const replaceInterval = 3 * time.Second

func (r *replacer) await(ctx context.Context, kube cluster, nodes []*inventory.Node) error {
	left, start := nodes, time.Now()
	err := wait.PollUntilContextCancel(ctx, replaceInterval, true, func(ctx context.Context) (_ bool, err error) {
		before := len(left)
		switch left, err = kube.unreplaced(ctx, left); {
		case err != nil:
			return false, err
		case len(left) == 0:
			_, _ = fmt.Fprintln(r.ErrOut, "The old nodes are gone.")
			return true, nil
		case r.timeout > 0 && time.Since(start) >= r.timeout:
			return false, fail(exitTimedOut, "still there after %s: %s; the replacement goes on, see kubectl scaledown why %s", r.timeout, some(namesOf(left)), left[0].Name())
		case len(left) < before:
			_, _ = fmt.Fprintf(r.ErrOut, "Gone: %d of %d.\n", len(nodes)-len(left), len(nodes))
		}
		return false, nil
	})
	// The usual advice is to repeat the command, but a selector would then match the replacements too.
	if err != nil && ctx.Err() != nil {
		return fail(exitInterrupted, "interrupted; the replacement goes on, see kubectl scaledown why")
	}
	return err
}

// unreplaced returns the nodes that still exist, and fails if one is no longer going.
func (c cluster) unreplaced(ctx context.Context, nodes []*inventory.Node) (_ []*inventory.Node, err error) {
	var objects inventory.Objects
	if objects.NodePools, err = c.nodePools(ctx); err != nil {
		return nil, err
	}
	if objects.Nodes, err = list[*corev1.Node](ctx, c, "nodes", &corev1.NodeList{}, inPoolsOf(nodes)); err != nil {
		return nil, err
	}
	if objects.NodeClaims, err = c.nodeClaims(ctx, inPoolsOf(nodes)); err != nil {
		return nil, err
	}
	awaited := uidsOf(nodes)
	left := lo.Filter(newSnapshot(ctx, objects, asExtended, time.Now()).nodes(), func(n *inventory.Node, _ int) bool { return awaited.Has(n.Claim.UID) })
	if staying := lo.Filter(left, func(n *inventory.Node, _ int) bool { return stays(n) }); len(staying) > 0 {
		return nil, fmt.Errorf("no longer to be replaced: %s; the request was taken back, or was on a member of the group that has gone by itself", some(namesOf(staying)))
	}
	return left, nil
}

// stays is false for a node whose pool has been deleted, which goes with it.
func stays(n *inventory.Node) bool {
	return n.Pool != nil && inventory.BelongsTo(n.Claim, n.Pool.NodePool) && !n.Leaving() && !n.DriftedWithGroup()
}

// inPoolsOf narrows a list to the pools of those nodes, of which there must be one.
func inPoolsOf(nodes []*inventory.Node) client.ListOption {
	pools := lo.Uniq(lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Claim.Labels[v1.NodePoolLabelKey] }))
	return client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*lo.Must(labels.NewRequirement(v1.NodePoolLabelKey, selection.In, pools)))}
}
