package static

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// maxChallengers bounds the nodes that are read although they stay. In a busy pool that would otherwise be all of them.
const maxChallengers = 50

var errPoolChanged = errors.New("the nodepool has changed")

// confirm plans from the API server. Each kind has its own watch, so the event for a scale can arrive ahead of the
// annotation or cordon that was written just before it.
func (c *Controller) confirm(ctx context.Context, nodePool *v1.NodePool, cached scaledown.Plan, records []*v1alpha1.NodeRemoval) (*inventory.Inventory, scaledown.Plan, error) {
	// Listing every pod of a large cluster is dear. Read those that could change the outcome, and take the rest from the cache.
	var (
		objects   inventory.Objects
		confirmed map[string][]*corev1.Pod
	)
	reads, readCtx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		objects, err = fetch.Pool(readCtx, c.live, nodePool)
		return err
	})
	reads.Go(func() (err error) {
		confirmed, err = fetch.Pods(readCtx, c.livePods, doubtful(cached, nil))
		return err
	})
	err := reads.Wait()
	if err != nil {
		return nil, scaledown.Plan{}, err
	}
	objects.Removals = records
	rest := lo.Reject(objects.Nodes, func(node *corev1.Node, _ int) bool { return lo.HasKey(confirmed, node.Name) })
	if objects.Pods, err = fetch.Pods(ctx, c.source.Cache, rest); err != nil {
		return nil, scaledown.Plan{}, err
	}
	for {
		maps.Copy(objects.Pods, confirmed)
		inv := c.source.Build(ctx, objects)
		if err := c.source.Complete(ctx, inv, c.live); err != nil {
			return nil, scaledown.Plan{}, err
		}
		proposal := scaledown.For(inv.Pools[nodePool.Name])
		pods, err := fetch.Pods(ctx, c.livePods, doubtful(proposal, confirmed))
		if err != nil || len(pods) == 0 {
			return inv, proposal, err
		}
		maps.Copy(confirmed, pods)
	}
}

// doubtful returns the contenders whose pods have not been confirmed.
func doubtful(proposal scaledown.Plan, confirmed map[string][]*corev1.Pod) []*corev1.Node {
	return lo.FilterMap(contenders(proposal), func(pick order.Pick, _ int) (*corev1.Node, bool) {
		return pick.Node.Node, pick.Node.Node != nil && !lo.HasKey(confirmed, pick.Node.Node.Name)
	})
}

// contenders are the nodes to remove, and those that would take the place of one if their pods had just been annotated
// to their advantage.
func contenders(proposal scaledown.Plan) []order.Pick {
	if len(proposal.Remove) == 0 {
		return nil
	}
	picks := slices.Concat(proposal.Remove...)
	last := slices.MaxFunc(picks, func(a, b order.Pick) int { return a.Rank.Compare(b.Rank) }).Rank.Class
	var challengers []order.Pick
	for _, pick := range proposal.Keep {
		atBest := pick.Rank.Class
		atBest.Protected, atBest.Tier = pick.DoNotDisrupt(), min(atBest.Tier, order.Empty)
		if byClass := atBest.Compare(last); byClass < 0 || byClass == 0 && len(pick.Protections) > 0 {
			challengers = append(challengers, pick)
		}
	}
	// Lifting a protection is the likeliest such change, and those nodes rank last.
	protected, others := lo.FilterReject(challengers, func(pick order.Pick, _ int) bool { return len(pick.Protections) > 0 })
	return append(picks, lo.Slice(slices.Concat(protected, others), 0, maxChallengers)...)
}

// unchanged returns errPoolChanged unless the API server still has the pool as the cache showed it. Acting on a newer
// one would be wrong too: core launches replacements for as long as the cache shows the higher replicas.
func (c *Controller) unchanged(ctx context.Context, nodePool *v1.NodePool) error {
	live := &v1.NodePool{}
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(nodePool), live); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("getting nodepool, %w", err)
	}
	if !inventory.AsksTheSame(live, nodePool) {
		return errPoolChanged
	}
	return nil
}
