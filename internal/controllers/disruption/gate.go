package disruption

import (
	"context"
	"fmt"
	"maps"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/groups"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/selection"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// Gate is the client through which core creates and deletes NodeClaims. It commits a group just before the queue deletes
// the first member. Any earlier would be too early: until then the command can still fail for want of replacements.
type Gate struct {
	client.Client
	live  client.Reader
	queue *core.Queue

	mu sync.Mutex
	// pending has an entry for each NodeClaim that a command has taken. Those of ended commands go at the next start.
	pending map[types.UID]*pendingUnit
}

// pendingUnit is a single node or a group in a command.
type pendingUnit struct {
	pool        string
	claims      []types.UID
	providerIDs []string
	removals    []selection.Removal

	// mu makes the members' deletes wait for one commit, and holds up no other unit's.
	mu        sync.Mutex
	committed bool
}

// NewGate takes a client that reads from the cache, and a reader that goes to the API server.
func NewGate(kube client.Client, live client.Reader) *Gate {
	return &Gate{Client: kube, live: live, pending: map[types.UID]*pendingUnit{}}
}

// Follow must be called before any controller runs. The queue is built on the Gate, and so comes later.
func (g *Gate) Follow(queue *core.Queue) { g.queue = queue }

// expect notes the units of the commands that are about to start.
func (g *Gate) expect(units []pack.Unit, reason v1.DisruptionReason) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.pending, func(_ types.UID, unit *pendingUnit) bool { return !g.queue.HasAny(unit.providerIDs...) })
	for _, u := range units {
		unit := &pendingUnit{pool: u.Pool().Name}
		for _, member := range u {
			unit.claims, unit.providerIDs = append(unit.claims, member.Claim.UID), append(unit.providerIDs, member.Claim.Status.ProviderID)
			unit.removals = append(unit.removals, selection.RemovalOf(member, string(reason)))
			g.pending[member.Claim.UID] = unit
		}
	}
}

// Delete fails, and the queue tries again, for as long as the commit does.
func (g *Gate) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	claim, ok := object.(*v1.NodeClaim)
	if !ok || injection.GetControllerName(ctx) != g.queue.Name() || g.repairing(claim) {
		return g.Client.Delete(ctx, object, opts...)
	}
	g.mu.Lock()
	unit := g.pending[claim.UID]
	g.mu.Unlock()
	if unit != nil && len(unit.claims) > 1 {
		if err := unit.commit(func() error { return g.record(ctx, unit) }); err != nil {
			return fmt.Errorf("committing the group of nodeclaim %s, %w", claim.Name, err)
		}
	}
	if err := g.Client.Delete(ctx, object, opts...); err != nil || unit == nil {
		return err
	}
	// A single node is past recall only now.
	return unit.commit(func() error { return nil })
}

// commit takes the step that puts the unit past recall, unless that has been done, and then counts its removals.
func (u *pendingUnit) commit(step func() error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.committed {
		return nil
	}
	if err := step(); err != nil {
		return err
	}
	u.committed = true
	for _, removal := range u.removals {
		removal.Count()
	}
	return nil
}

// record retries a conflict at once, since the groups of one command write to the same pool side by side.
func (g *Gate) record(ctx context.Context, unit *pendingUnit) error {
	for {
		nodePool := &v1.NodePool{}
		err := g.live.Get(ctx, client.ObjectKey{Name: unit.pool}, nodePool)
		if err == nil {
			err = groups.Commit(ctx, g.Client, nodePool, unit.claims)
		}
		if !apierrors.IsConflict(err) {
			return client.IgnoreNotFound(err) // A deleted pool takes all its nodes with it.
		}
	}
}

// repairing catches a member that repair takes, alone, after the group's own command has failed.
func (g *Gate) repairing(claim *v1.NodeClaim) bool {
	g.queue.RLock()
	defer g.queue.RUnlock()
	command := g.queue.ProviderIDToCommand[claim.Status.ProviderID]
	return command == nil || command.Reason() == v1.DisruptionReasonUnhealthy
}
