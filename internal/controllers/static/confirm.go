package static

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
)

var errPoolChanged = errors.New("the nodepool has changed")

// confirm plans from the API server. Each kind has its own watch, so the event for a scale can arrive ahead of the
// annotation or cordon that was written just before it.
func (c *Controller) confirm(ctx context.Context, nodePool *v1.NodePool) (plan.Static, error) {
	objects, err := fetch.Pool(ctx, c.live, nodePool)
	if err != nil {
		return plan.Static{}, err
	}
	// Listing every pod of a large cluster is dear. Start from the cache, and read those that could change the outcome.
	if objects.Pods, err = fetch.Pods(ctx, c.source.Cache, objects.Nodes); err != nil {
		return plan.Static{}, err
	}
	confirmed := sets.New[string]()
	for {
		proposal := plan.ForStatic(c.source.Build(ctx, objects).Pools[nodePool.Name])
		var doubtful []*corev1.Node
		for _, pick := range contenders(proposal) {
			if node := pick.Node.Node; node != nil && !confirmed.Has(node.Name) {
				doubtful = append(doubtful, node)
				confirmed.Insert(node.Name)
			}
		}
		if len(doubtful) == 0 {
			return proposal, nil
		}
		pods, err := fetch.Pods(ctx, c.live, doubtful)
		if err != nil {
			return plan.Static{}, err
		}
		maps.Copy(objects.Pods, pods)
	}
}

// contenders are the nodes to remove, and those that would take the place of one if their pods had just been annotated
// to their advantage.
func contenders(proposal plan.Static) []order.Pick {
	if len(proposal.Remove) == 0 {
		return nil
	}
	picks := slices.Concat(proposal.Remove...)
	last := slices.MaxFunc(picks, func(a, b order.Pick) int { return a.Rank.Compare(b.Rank) }).Rank.Class
	for _, pick := range proposal.Keep {
		atBest := order.Class{Protected: pick.DoNotDisrupt(), Priority: pick.Priority, Tier: min(pick.Rank.Tier, order.Empty)}
		if byClass := atBest.Compare(last); byClass < 0 || byClass == 0 && len(pick.Protections) > 0 {
			picks = append(picks, pick)
		}
	}
	return picks
}

// unchanged returns errPoolChanged unless the API server still has the pool as the cache showed it. Acting on a newer
// one would be wrong too: core launches replacements for as long as the cache shows the higher replicas.
func (c *Controller) unchanged(ctx context.Context, nodePool *v1.NodePool) (*v1.NodePool, error) {
	live := &v1.NodePool{}
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(nodePool), live); apierrors.IsNotFound(err) {
		return nil, errPoolChanged
	} else if err != nil {
		return nil, fmt.Errorf("getting nodepool, %w", err)
	}
	if live.UID != nodePool.UID || live.Generation != nodePool.Generation || !maps.Equal(live.Annotations, nodePool.Annotations) {
		return nil, errPoolChanged
	}
	return live, nil
}
