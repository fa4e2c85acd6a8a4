package static

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// requestEdits are the writes that bring the two copies of a "kubectl scaledown remove" in line with the inventory.
type requestEdits struct {
	// list is what the pool's annotation should hold, or nil if it can stay as it is.
	list sets.Set[types.UID]
	// record are the named nodes whose record is missing or has other replicas.
	record    []*inventory.Node
	takenBack []*inventory.Node
}

func editsFor(pool *inventory.Pool) requestEdits {
	var edits requestEdits
	listed, standing := marks.UIDs(pool, marks.RemoveNextAnnotationKey), sets.New[types.UID]()
	for _, n := range pool.Nodes {
		switch {
		case n.TakenBack:
			edits.takenBack = append(edits.takenBack, n)
		// One that core is disrupting stays listed: that can be abandoned, and the node would then count again.
		case n.Named && !n.Deleting:
			standing.Insert(n.Claim.UID)
			if record := pool.RecordOn(n.Claim); record == nil || record.Replicas != *pool.Spec.Replicas {
				edits.record = append(edits.record, n)
			}
		}
	}
	finished := standing.Len() == 0 && listed.Len() > 0
	if finished || len(edits.takenBack) > 0 || !listed.IsSuperset(standing) {
		edits.list = standing
	}
	return edits
}

// keepRequest restores whichever copy of a request is missing, and ends the request for the nodes that have gone or
// that a rise in replicas keeps. It brings the pool's annotations up to date.
func (c *Controller) keepRequest(ctx context.Context, nodePool *v1.NodePool) error {
	edits, err := c.editsFrom(ctx, c.source.Cache, nodePool)
	if err != nil || edits.list == nil && len(edits.record) == 0 {
		return err
	}
	if edits, err = c.editsFrom(ctx, c.live, nodePool); err != nil {
		return err
	}
	live, err := c.unchanged(ctx, nodePool)
	if err != nil {
		return err
	}
	// The list goes first. If a taken-back node's record went first, the list would bring it back after a crash.
	if edits.list != nil {
		before := live.DeepCopy()
		marks.SetUIDs(live, marks.RemoveNextAnnotationKey, edits.list)
		if err := c.writer.Patch(ctx, live, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); apierrors.IsConflict(err) {
			return errPoolChanged
		} else if err != nil {
			return fmt.Errorf("writing %s, %w", marks.RemoveNextAnnotationKey, err)
		}
		nodePool.Annotations = live.Annotations
	}
	c.warnTakenBack(nodePool, edits.takenBack)
	// Records with the new replicas would hide the rise, so they come last.
	for _, n := range slices.Concat(edits.takenBack, edits.record) {
		patch := client.RawPatch(types.MergePatchType, marks.RequestPatch(n.Claim, lo.Ternary(n.TakenBack, nil, marks.RequestFor(nodePool, ""))))
		if err := c.writer.Patch(ctx, n.Claim.DeepCopy(), patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("writing %s on nodeclaim %s, %w", marks.RemoveRequestedAnnotationKey, n.Claim.Name, err)
		}
	}
	return nil
}

func (c *Controller) editsFrom(ctx context.Context, reader client.Reader, nodePool *v1.NodePool) (requestEdits, error) {
	objects, err := fetch.Pool(ctx, reader, nodePool)
	if err != nil {
		return requestEdits{}, err
	}
	return editsFor(c.source.Build(ctx, objects).Pools[nodePool.Name]), nil
}

func (c *Controller) warnTakenBack(nodePool *v1.NodePool, nodes []*inventory.Node) {
	names := lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Name() })
	slices.Sort(names)
	for chunk := range slices.Chunk(names, namesPerEvent) {
		c.recorder.Publish(events.Event{
			InvolvedObject: nodePool, Type: corev1.EventTypeWarning, Reason: apis.EventRemoveTakenBack,
			Message: fmt.Sprintf("Replicas of NodePool %s rose to %d, which takes back kubectl scaledown remove for %s. "+
				"If a GitOps tool raised them, lower them in Git", nodePool.Name, *nodePool.Spec.Replicas, strings.Join(chunk, ", ")),
		})
	}
}

// namesPerEvent keeps a message to about 1 KiB.
const namesPerEvent = 12
