package disruption

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// Gate is the client through which core creates and deletes NodeClaims. It commits a group just before the queue deletes
// the first member. Any earlier would be too early: until then the command can still fail for want of replacements.
type Gate struct {
	client.Client
	live    client.Reader
	tracker *removal.Tracker
	source  fetch.Source
	queue   *coredisruption.Queue
	// renewing is needed because the queue deletes the nodes of one command side by side.
	renewing sync.Mutex
}

// NewGate takes a client that reads from the cache, and a reader that goes to the API server.
func NewGate(kube client.Client, live client.Reader, source fetch.Source, tracker *removal.Tracker) *Gate {
	return &Gate{Client: kube, live: live, source: source, tracker: tracker}
}

// Follow must be called before any controller runs. The queue is built on the Gate, and so comes later.
func (g *Gate) Follow(queue *coredisruption.Queue) { g.queue = queue }

// Delete fails, and the queue tries again, for as long as the commit does. After core's UnrecoverableError it gives the
// nodes back.
func (g *Gate) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	claim, ok := object.(*v1.NodeClaim)
	if !ok || injection.GetControllerName(ctx) != g.queue.Name() {
		return g.Client.Delete(ctx, object, opts...)
	}
	// Repair may take a member alone, after the group's own command has failed.
	command := g.commandOf(claim)
	if command == nil || reasonOf(command) == v1.DisruptionReasonUnhealthy {
		return g.Client.Delete(ctx, object, opts...)
	}
	return g.tracker.Commit(claim.UID, removal.Steps{
		Check: func() error {
			if err := g.stillWanted(ctx, command); err != nil {
				return err
			}
			if err := g.hostsReady(ctx, command); err != nil {
				return err
			}
			return g.successorsReady(command)
		},
		Record: func(pool string, claims []types.UID) error { return g.record(ctx, pool, claims) },
		Remove: func() error { return g.Client.Delete(ctx, object, opts...) },
	})
}

// record retries a conflict at once, since the groups of one command write to the same pool side by side.
func (g *Gate) record(ctx context.Context, pool string, claims []types.UID) error {
	for {
		nodePool := &v1.NodePool{}
		err := g.live.Get(ctx, client.ObjectKey{Name: pool}, nodePool)
		if err == nil {
			err = removal.RecordGroup(ctx, g.Client, nodePool, claims)
		}
		if !apierrors.IsConflict(err) {
			return client.IgnoreNotFound(err) // A deleted pool takes all its nodes with it.
		}
	}
}

func (g *Gate) commandOf(claim *v1.NodeClaim) *coredisruption.Command {
	g.queue.RLock()
	defer g.queue.RUnlock()
	return g.queue.ProviderIDToCommand[claim.Status.ProviderID]
}
