package static

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/groups"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/ledger"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/selection"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/order"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
)

// deletesPerCheck bounds how many single nodes can still go after an operator has taken a scale back.
const deletesPerCheck = 20

// remove starts as much of the plan as the cap allows.
func (c *Controller) remove(ctx context.Context, nodePool *v1.NodePool, confirmed plan.Static) error {
	// The API server has just shown that these are not leaving, whatever this controller reserved for them before.
	c.release(slices.Concat(pack.Nodes(confirmed.Remove...), pack.Nodes(confirmed.Keep)))
	wave, err := c.ledger.Reserve(ctx, ledger.Static, func(room pack.Room) []pack.Unit { return pack.Pick(confirmed.Due(), pack.Limits{Cap: room}) })
	if err != nil {
		return err
	}
	grouped, singles := lo.FilterReject(wave, func(u pack.Unit, _ int) bool { return len(u) > 1 })
	if err := c.commit(ctx, nodePool, grouped); err != nil {
		c.release(pack.Nodes(wave...))
		return err
	}
	for _, u := range grouped {
		for _, member := range u {
			c.announce(ctx, member, confirmed.Why(u, member))
		}
	}
	failures := c.delete(ctx, slices.Concat(grouped...))
	for start := 0; start < len(singles); start += deletesPerCheck {
		if _, err := c.unchanged(ctx, nodePool); err != nil {
			c.release(pack.Nodes(singles[start:]...))
			return err
		}
		batch := lo.Slice(singles, start, start+deletesPerCheck)
		for i, err := range c.delete(ctx, slices.Concat(batch...)) {
			if failures = append(failures, err); err == nil {
				c.announce(ctx, batch[i][0], confirmed.Why(batch[i], batch[i][0]))
			}
		}
	}
	return errors.Join(failures...)
}

// commit makes the groups' removal final, unless the pool has changed, and brings the pool's annotations up to date.
func (c *Controller) commit(ctx context.Context, nodePool *v1.NodePool, grouped []pack.Unit) error {
	if len(grouped) == 0 {
		return nil
	}
	live, err := c.unchanged(ctx, nodePool)
	if err != nil {
		return err
	}
	if err := groups.Commit(ctx, c.writer, live, inventory.UIDs(pack.Nodes(grouped...))); apierrors.IsConflict(err) {
		return errPoolChanged
	} else if err != nil {
		return err
	}
	nodePool.Annotations = live.Annotations
	return nil
}

// delete returns an error, or nil, for each node.
func (c *Controller) delete(ctx context.Context, picks []order.Pick) []error {
	errs := slices.Repeat([]error{context.Canceled}, len(picks))
	workqueue.ParallelizeUntil(ctx, deletesPerCheck, len(picks), func(i int) {
		claim := picks[i].Claim
		if errs[i] = client.IgnoreNotFound(c.writer.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID})); errs[i] != nil {
			errs[i] = fmt.Errorf("deleting nodeclaim %s, %w", claim.Name, errs[i])
		}
	})
	return errs
}

func (c *Controller) announce(ctx context.Context, pick order.Pick, why string) {
	log.FromContext(ctx).Info("removing nodeclaim to reach replicas", "NodeClaim", klog.KObj(pick.Claim), "why", why)
	selection.RemovalOf(pick, "scale_down").Count()
	selection.Announce(c.recorder, pick, fmt.Sprintf("Chosen to scale NodePool %s to %d: %s", pick.Pool.Name, *pick.Pool.Spec.Replicas, why))
}

func (c *Controller) release(nodes []*inventory.Node) {
	c.ledger.Release(ledger.Static, inventory.UIDs(nodes))
}
