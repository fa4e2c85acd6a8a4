package disruption

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/groups"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/pack"
)

// Gate is the client through which core creates and deletes NodeClaims. It commits a group just before the queue deletes
// the first member. Any earlier would be too early: until then the command can still fail for want of replacements.
type Gate struct {
	client.Client
	live  client.Reader
	queue *core.Queue

	mu sync.Mutex
	// pending maps each member of a group that a command has taken, and that is not yet committed, to all members.
	pending map[types.UID][]*inventory.Node
}

// NewGate takes a client that reads from the cache, and a reader that goes to the API server.
func NewGate(kube client.Client, live client.Reader) *Gate {
	return &Gate{Client: kube, live: live, pending: map[types.UID][]*inventory.Node{}}
}

// Follow must be called before any controller runs. The queue is built on the Gate, and so comes later.
func (g *Gate) Follow(queue *core.Queue) { g.queue = queue }

// expect notes the units of the commands that are about to start.
func (g *Gate) expect(units []pack.Unit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.pending, func(_ types.UID, members []*inventory.Node) bool {
		return !g.queue.HasAny(lo.Map(members, func(n *inventory.Node, _ int) string { return n.Claim.Status.ProviderID })...)
	})
	for _, u := range units {
		if members := pack.Nodes(u); len(members) > 1 {
			for _, n := range members {
				g.pending[n.Claim.UID] = members
			}
		}
	}
}

// Delete fails, and the queue tries again, for as long as the commit does.
func (g *Gate) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	if claim, ok := object.(*v1.NodeClaim); ok {
		if err := g.commit(ctx, claim); err != nil {
			return fmt.Errorf("committing the group of nodeclaim %s, %w", claim.Name, err)
		}
	}
	return g.Client.Delete(ctx, object, opts...)
}

func (g *Gate) commit(ctx context.Context, claim *v1.NodeClaim) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	members := g.pending[claim.UID]
	if members == nil || injection.GetControllerName(ctx) != g.queue.Name() || g.repairing(claim) {
		return nil
	}
	nodePool := &v1.NodePool{}
	err := g.live.Get(ctx, client.ObjectKey{Name: members[0].Pool.Name}, nodePool)
	if err == nil {
		err = groups.Commit(ctx, g.Client, nodePool, members)
	}
	// A deleted pool takes all its nodes with it.
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	for _, n := range members {
		delete(g.pending, n.Claim.UID)
	}
	return nil
}

// repairing catches a member that repair takes, alone, after the group's own command has failed.
func (g *Gate) repairing(claim *v1.NodeClaim) bool {
	g.queue.RLock()
	defer g.queue.RUnlock()
	command := g.queue.ProviderIDToCommand[claim.Status.ProviderID]
	return command == nil || command.Reason() == v1.DisruptionReasonUnhealthy
}
