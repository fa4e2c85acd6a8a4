package disruption

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// Gate is the client through which core creates and deletes NodeClaims. It commits a group just before the queue deletes
// the first member. Any earlier would be too early: until then the command can still fail for want of replacements.
type Gate struct {
	client.Client
	live    client.Reader
	tracker *removal.Tracker
	queue   *coredisruption.Queue
}

// NewGate takes a client that reads from the cache, and a reader that goes to the API server.
func NewGate(kube client.Client, live client.Reader, tracker *removal.Tracker) *Gate {
	return &Gate{Client: kube, live: live, tracker: tracker}
}

// Follow must be called before any controller runs. The queue is built on the Gate, and so comes later.
func (g *Gate) Follow(queue *coredisruption.Queue) { g.queue = queue }

// Delete fails, and the queue tries again, for as long as the commit does.
func (g *Gate) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	claim, ok := object.(*v1.NodeClaim)
	if !ok || injection.GetControllerName(ctx) != g.queue.Name() || g.repairing(claim) {
		return g.Client.Delete(ctx, object, opts...)
	}
	return g.tracker.Commit(claim.UID,
		func(pool string, claims []types.UID) error { return g.record(ctx, pool, claims) },
		func() error { return g.Client.Delete(ctx, object, opts...) })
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

// repairing catches a member that repair takes, alone, after the group's own command has failed.
func (g *Gate) repairing(claim *v1.NodeClaim) bool {
	g.queue.RLock()
	defer g.queue.RUnlock()
	command := g.queue.ProviderIDToCommand[claim.Status.ProviderID]
	return command == nil || command.Reason() == v1.DisruptionReasonUnhealthy
}
