package static

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// deletesPerCheck bounds how many single nodes can still go after an operator has taken a scale back.
const deletesPerCheck = 20

// remove starts as much of the confirmed plan as the cap allows.
func (c *Controller) remove(ctx context.Context, nodePool *v1.NodePool, live *inventory.Inventory, confirmed scaledown.Plan) error {
	wave, err := c.reserve(ctx, live, confirmed)
	if err != nil || len(wave) == 0 {
		return err
	}
	if err := c.steer(ctx, pack.Without(confirmed.Due(), wave)); err != nil {
		c.release(pack.Nodes(wave...))
		return err
	}
	// A unit with surges is only put on record, and the groups controller deletes it when they are done. The rest of
	// its wave goes on record in the same write, so that no successor lands there.
	surging := lo.Filter(wave, func(u pack.Unit, _ int) bool { return u.Any(func(n *inventory.Node) bool { return len(n.Surges) > 0 }) })
	recorded, singles := lo.FilterReject(wave, func(u pack.Unit, _ int) bool { return len(u) > 1 || len(surging) > 0 })
	if err := c.commit(ctx, nodePool, recorded); err != nil {
		c.release(pack.Nodes(wave...))
		return err
	}
	for _, u := range recorded {
		for _, member := range u {
			c.announce(ctx, member, confirmed.Why(u, member))
		}
	}
	failures := c.delete(ctx, slices.Concat(pack.Without(recorded, surging)...))
	for start := 0; start < len(singles); start += deletesPerCheck {
		if _, err := c.unchanged(ctx, nodePool); err != nil {
			c.release(pack.Nodes(singles[start:]...))
			return err
		}
		batch := lo.Slice(singles, start, start+deletesPerCheck)
		for i, err := range c.delete(ctx, slices.Concat(batch...)) {
			if failures = append(failures, err); err == nil {
				c.announce(ctx, batch[i][0], confirmed.Why(batch[i], batch[i][0]))
			} else if refused(err) {
				c.release(pack.Nodes(batch[i]))
			}
		}
	}
	return errors.Join(failures...)
}

// refused is true where a delete is known not to have happened. After a timeout the node may be leaving, and keeps its place.
func refused(err error) bool {
	var answer apierrors.APIStatus
	return errors.As(err, &answer) && !apierrors.IsTimeout(err) && !apierrors.IsServerTimeout(err)
}

// reserve returns the units to start. They must be free to start by what the API server has just shown of the pool, and,
// under a cap, by what the cache shows of the whole cluster.
func (c *Controller) reserve(ctx context.Context, live *inventory.Inventory, confirmed scaledown.Plan) ([]pack.Unit, error) {
	free := decide.Decide(live, decide.Observed{}).Queue(decide.Chance{Method: decide.ByScaleDown})
	if c.source.Cap == 0 {
		return free.Starts(), nil
	}
	// The API server has just shown that these are not leaving, whatever this controller reserved for them before.
	c.release(slices.Concat(pack.Nodes(confirmed.Remove...), pack.Nodes(confirmed.Keep)))
	reserved, err := c.tracker.Reserve(ctx, decide.ByScaleDown, func(decisions *decide.Decisions) []pack.Unit {
		return decisions.Queue(turnOf(pack.Nodes(free.Units...))).Starts()
	})
	uids := sets.New(inventory.UIDs(pack.Nodes(reserved...))...)
	return lo.Filter(free.Units, func(u pack.Unit, _ int) bool {
		return u.All(func(n *inventory.Node) bool { return uids.Has(n.Claim.UID) })
	}), err
}

// steer taints the nodes that wait for the cap before the first pod is evicted, so that it does not move to one of
// them. The completion controller, which keeps and lifts that taint, would come a moment too late.
func (c *Controller) steer(ctx context.Context, queued []pack.Unit) error {
	var patches errgroup.Group
	patches.SetLimit(deletesPerCheck)
	for _, n := range pack.Nodes(queued...) {
		if !n.Initialized || n.TaintMode != inventory.Open {
			continue
		}
		patches.Go(func() error {
			steered := steering.Closer{Now: c.source.Clock.Now()}.Mark(n, steering.Queued, false).Apply(n)
			err := c.writer.Patch(ctx, steered, client.MergeFromWithOptions(n.Node, client.MergeFromWithOptimisticLock{}))
			// The taint only saves evictions, which is not worth holding up a scale-down for a Node that keeps changing.
			if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				return fmt.Errorf("steering node %s, %w", n.Name(), err)
			}
			return nil
		})
	}
	return patches.Wait()
}

// commit makes the units' removal final, unless the pool has changed, and brings the pool's annotations up to date.
func (c *Controller) commit(ctx context.Context, nodePool *v1.NodePool, units []pack.Unit) error {
	if len(units) == 0 {
		return nil
	}
	live, err := c.unchanged(ctx, nodePool)
	if err != nil {
		return err
	}
	if err := removal.RecordGroup(ctx, c.writer, live, inventory.UIDs(pack.Nodes(units...))); apierrors.IsConflict(err) {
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
		c.tracker.ScalingDown(claim.UID, c.source.Clock.Now())
		if errs[i] = client.IgnoreNotFound(c.writer.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID})); errs[i] != nil {
			errs[i] = fmt.Errorf("deleting nodeclaim %s, %w", claim.Name, errs[i])
		}
	})
	return errs
}

func (c *Controller) announce(ctx context.Context, pick order.Pick, why string) {
	log.FromContext(ctx).V(1).Info("removing nodeclaim to reach replicas", "NodeClaim", klog.KObj(pick.Claim), "why", why)
	removal.CountOf(pick.Node, decide.ByScaleDown).Add()
	removal.Announce(c.recorder, pick, fmt.Sprintf("Chosen to scale NodePool %s to %d: %s", pick.Pool.Name, *pick.Pool.Spec.Replicas, why))
}

func (c *Controller) release(nodes []*inventory.Node) {
	c.tracker.Release(decide.ByScaleDown, inventory.UIDs(nodes))
}
