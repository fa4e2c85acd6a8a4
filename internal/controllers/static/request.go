package static

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// inertLife is how long a record may wait for the replicas that it was written for. The plugin lowers them within
// seconds, so an older one is of a command that was killed, and must not name a node for some later scale-down.
const inertLife = 5 * time.Minute

// outdated returns the nodes whose record of a "kubectl scaledown remove" has to be rewritten or taken away. Those that
// are taken back come first, since records with the new replicas would hide the rise.
func outdated(pool *inventory.Pool) []*inventory.Node {
	takenBack := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.TakenBack })
	return append(takenBack, lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool {
		// One that core is disrupting stays named: that can be given up, and the node would then count again.
		if !n.Named || n.Deleting {
			return false
		}
		// Of a group that a key has named, only the marked member has the record.
		if n.NamedByKey() && len(lo.FromPtr(pool.RecordOn(n.Claim)).For) == 0 {
			return false
		}
		return n.Request == nil || n.Request.Replicas != *pool.Spec.Replicas
	})...)
}

// keepRequest brings the records up to date with the pool's replicas, and ends the request for the nodes that a rise keeps.
func (c *Controller) keepRequest(ctx context.Context, nodePool *v1.NodePool, records []*v1alpha1.NodeRemoval) error {
	pool, err := c.poolFrom(ctx, c.source.Cache, nodePool, records)
	if err != nil || len(outdated(pool)) == 0 {
		return err
	}
	if pool, err = c.poolFrom(ctx, c.live, nodePool, records); err != nil {
		return err
	}
	if err := c.unchanged(ctx, nodePool); err != nil {
		return err
	}
	c.warnTakenBack(nodePool, lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.TakenBack }))
	for _, n := range outdated(pool) {
		var record *marks.Request
		if !n.TakenBack {
			record = lo.FromPtr(n.Request).Renewed(nodePool)
		}
		patch := client.RawPatch(types.MergePatchType, marks.RequestPatch(n.Claim, record))
		if err := c.writer.Patch(ctx, n.Claim.DeepCopy(), patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("writing %s on nodeclaim %s, %w", marks.RemoveRequestedAnnotationKey, n.Claim.Name, err)
		}
	}
	return nil
}

func (c *Controller) poolFrom(ctx context.Context, reader client.Reader, nodePool *v1.NodePool, records []*v1alpha1.NodeRemoval) (*inventory.Pool, error) {
	objects, err := fetch.Pool(ctx, reader, nodePool)
	if err != nil {
		return nil, err
	}
	objects.Removals = records
	return c.source.Build(ctx, objects).Pools[nodePool.Name], nil
}

// eraseInert takes away the records that have waited too long for their replicas. It goes by when it first saw each,
// since the clock of the plugin's machine may be wrong.
func (c *Controller) eraseInert(ctx context.Context, nodePool *v1.NodePool, inert []*v1.NodeClaim) error {
	for _, claim := range inert {
		key := string(claim.UID) + claim.Annotations[marks.RemoveRequestedAnnotationKey]
		seen, known := c.inertSince.Get(key)
		if !known {
			c.inertSince.Set(key, c.source.Clock.Now(), 2*inertLife)
		}
		if since, ok := seen.(time.Time); !ok || c.source.Clock.Since(since) < inertLife {
			continue
		}
		if err := c.unchanged(ctx, nodePool); err != nil {
			return err
		}
		erased := claim.DeepCopy()
		delete(erased.Annotations, marks.RemoveRequestedAnnotationKey)
		// The lock spares the record of a command that has just been repeated.
		if err := c.writer.Patch(ctx, erased, locked.Patch(claim)); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("erasing %s from nodeclaim %s, %w", marks.RemoveRequestedAnnotationKey, claim.Name, err)
		}
	}
	return nil
}

func (c *Controller) warnTakenBack(nodePool *v1.NodePool, nodes []*inventory.Node) {
	names := lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Name() })
	slices.Sort(names)
	request := "kubectl scaledown remove"
	if lo.EveryBy(nodes, (*inventory.Node).NamedByKey) {
		request = "the removal that " + apis.RemoveAnnotationKey + " asked"
	}
	for chunk := range slices.Chunk(names, namesPerEvent) {
		c.recorder.Publish(events.Event{
			InvolvedObject: nodePool, Type: corev1.EventTypeWarning, Reason: apis.EventRemoveTakenBack,
			Message: fmt.Sprintf("Replicas of NodePool %s rose to %d, which takes back %s for %s. "+
				"If a GitOps tool raised them, lower them in Git", nodePool.Name, *nodePool.Spec.Replicas, request, strings.Join(chunk, ", ")),
		})
	}
}

// namesPerEvent keeps a message to about 1 KiB.
const namesPerEvent = 12
