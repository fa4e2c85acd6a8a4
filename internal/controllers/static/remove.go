package static

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/apply/deletes"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

const (
	// deletesPerCheck bounds how many single nodes can still go after an operator has taken a scale back.
	deletesPerCheck = 20
	// steeringTime bounds how long the first delete waits for the taints, which only save evictions.
	steeringTime = 10 * time.Second
)

// remove starts as much of the confirmed plan as the cap allows.
func (c *Controller) remove(ctx context.Context, nodePool *v1.NodePool, live *inventory.Inventory, confirmed scaledown.Plan) error {
	if err := c.awaitDoubts(ctx, confirmed); err != nil {
		return err
	}
	wave, err := c.admit(ctx, live, confirmed)
	if err != nil || len(wave) == 0 {
		return err
	}
	c.steer(ctx, pack.Without(confirmed.Due(), wave))
	// A unit with surges is put on record, and deleted when they are done. So is the rest of its wave, and before it, so
	// that no successor lands there.
	surging, plain := lo.FilterReject(wave, func(u pack.Unit, _ int) bool {
		return u.Any(func(n *inventory.Node) bool { return len(n.Surges) > 0 })
	})
	why := lo.SliceToMap(wave, func(u pack.Unit) (types.UID, string) { return u[0].Claim.UID, chosenFor(confirmed, u, u[0]) })
	c.engine.Report(removal.Chosen{Method: decide.ByScaleDown, Units: wave, Why: why, MustRecord: len(surging) > 0})
	recorded, singles := lo.FilterReject(plain, func(u pack.Unit, _ int) bool { return len(u) > 1 || len(surging) > 0 })
	failure := c.commit(ctx, nodePool, confirmed, recorded, surging)
	return errors.Join(failure, c.deleteSingles(ctx, nodePool, confirmed, singles))
}

// awaitDoubts fails while a restart might delete a node that the plan keeps. The pool would then lose that one too.
func (c *Controller) awaitDoubts(ctx context.Context, confirmed scaledown.Plan) error {
	writes, err := c.engine.Writes(ctx)
	kept, inDoubt := lo.Find(confirmed.Keep, func(pick order.Pick) bool { return writes.InDoubt.Has(pick.Claim.UID) })
	if err != nil || !inDoubt {
		return err
	}
	err = fmt.Errorf("an earlier write, which would remove %s instead, has had no answer and is not taken back yet", kept.Name())
	for _, n := range pack.Nodes(confirmed.Due()...) {
		c.engine.Report(removal.Called{Call: removal.Call{Verb: removal.Recording, Target: string(n.Claim.UID)}, Err: err})
	}
	return err
}

// admit returns the units to start. They must be free to start by what the API server has just shown of the pool, and,
// under a cap, by what the cache shows of the whole cluster.
func (c *Controller) admit(ctx context.Context, live *inventory.Inventory, confirmed scaledown.Plan) ([]pack.Unit, error) {
	// The API server has just shown that these are not leaving, whatever this controller has chosen before.
	c.release(slices.Concat(pack.Nodes(confirmed.Remove...), pack.Nodes(confirmed.Keep)))
	free := decide.Decide(live, decide.Observed{}).Queue(decide.Chance{Method: decide.ByScaleDown})
	if c.source.Cap == 0 {
		return free.Starts(), nil
	}
	offers := lo.SliceToMap(pack.Nodes(free.Units...), func(n *inventory.Node) (types.UID, inventory.Weight) { return n.Claim.UID, inventory.Weight{} })
	admitted, err := c.engine.Admit(ctx, removal.Bid{Method: decide.ByScaleDown, Offers: offers})
	uids := sets.New(inventory.UIDs(pack.Nodes(admitted...))...)
	return lo.Filter(free.Units, func(u pack.Unit, _ int) bool {
		return u.All(func(n *inventory.Node) bool { return uids.Has(n.Claim.UID) })
	}), err
}

// steer taints the nodes that wait for the cap before the first pod is evicted, so that it does not move to one of
// them. The completion controller, which keeps and lifts that taint, would come a moment too late.
func (c *Controller) steer(ctx context.Context, queued []pack.Unit) {
	ctx, cancel := context.WithTimeout(ctx, steeringTime)
	defer cancel()
	var patches errgroup.Group
	patches.SetLimit(deletesPerCheck)
	for _, n := range pack.Nodes(queued...) {
		if n.Initialized && n.TaintMode == inventory.Open {
			patches.Go(func() error {
				_, err := c.taints.Patch(ctx, n.Node, steering.Closer{Now: c.source.Clock.Now()}.Mark(n, steering.Queued, false).Apply(n))
				return err
			})
		}
	}
	if err := patches.Wait(); err != nil {
		log.FromContext(ctx).Error(err, "failed steering the nodes that wait for the cap")
	}
}

// commit makes the removal of the units final, one batch after the other, unless the pool has changed. It then deletes
// those that wait for no surge.
func (c *Controller) commit(ctx context.Context, nodePool *v1.NodePool, confirmed scaledown.Plan, batches ...[]pack.Unit) error {
	all := slices.Concat(batches...)
	if len(all) == 0 {
		return nil
	}
	// Releasing leaves alone the units that have been committed by then.
	defer c.release(pack.Nodes(all...))
	defer c.engine.Committing()()
	plan, err := c.engine.Plan(ctx)
	if err != nil {
		return err
	}
	if err := c.unchanged(ctx, nodePool); err != nil {
		return err
	}
	var commits errgroup.Group
	commits.SetLimit(deletesPerCheck)
	for _, units := range batches {
		for _, u := range units {
			commits.Go(func() error { return c.commitUnit(ctx, plan, confirmed, u) })
		}
		if err = commits.Wait(); err != nil {
			break
		}
	}
	return errors.Join(err, deletes.Finish(ctx, c.engine, c.writer))
}

func (c *Controller) commitUnit(ctx context.Context, plan *removal.Plan, confirmed scaledown.Plan, u pack.Unit) error {
	// Somebody may have deleted a member meanwhile, and the pool then chooses again.
	r, known := plan.Of(u[0].Claim.UID)
	if !known || len(r.Claims()) != len(u) {
		return nil
	}
	if action, _ := removal.Next(r, plan.Decisions); action != removal.Record {
		return nil
	}
	if err := c.records.Commit(ctx, r); err != nil {
		return fmt.Errorf("putting the removal of %s on record, %w", u[0].Name(), err)
	}
	for _, member := range u {
		c.announce(ctx, member, chosenFor(confirmed, u, member))
	}
	return nil
}

func (c *Controller) deleteSingles(ctx context.Context, nodePool *v1.NodePool, confirmed scaledown.Plan, singles []pack.Unit) (failures error) {
	for start := 0; start < len(singles); start += deletesPerCheck {
		if err := c.unchanged(ctx, nodePool); err != nil {
			c.release(pack.Nodes(singles[start:]...))
			return err
		}
		batch := lo.Slice(singles, start, start+deletesPerCheck)
		errs, paused := c.deleteUnlessPaused(ctx, nodePool, batch)
		if paused {
			c.release(pack.Nodes(singles[start:]...))
			return failures
		}
		for i, err := range errs {
			failures = errors.Join(failures, err)
			// After a timeout the node may be leaving, and keeps its place under the cap.
			if pick := batch[i][0]; err == nil {
				deletes.Count(removal.CountOf(pick.Node, decide.ByScaleDown))
				c.announce(ctx, pick, chosenFor(confirmed, batch[i], pick))
			} else if deletes.Refused(err) {
				c.release(pack.Nodes(batch[i]))
			}
		}
	}
	return failures
}

func (c *Controller) deleteUnlessPaused(ctx context.Context, nodePool *v1.NodePool, batch []pack.Unit) (_ []error, paused bool) {
	defer c.engine.Committing()()
	if c.engine.Paused(ctx, nodePool.Name) {
		return nil, true
	}
	return deletes.All(ctx, c.engine, c.writer, pack.Nodes(batch...)), false
}

func chosenFor(confirmed scaledown.Plan, u pack.Unit, member order.Pick) string {
	return fmt.Sprintf("Chosen to scale NodePool %s to %d: %s", member.Pool.Name, *member.Pool.Spec.Replicas, confirmed.Why(u, member))
}

func (c *Controller) announce(ctx context.Context, pick order.Pick, why string) {
	log.FromContext(ctx).V(1).Info("removing nodeclaim to reach replicas", "NodeClaim", klog.KObj(pick.Claim), "why", why)
	deletes.Announce(c.recorder, pick, why)
}

func (c *Controller) release(nodes []*inventory.Node) {
	c.engine.Report(removal.Released{Method: decide.ByScaleDown, Claims: inventory.UIDs(nodes)})
}
