package scenario

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
)

// history follows every NodeClaim. Polling would miss a short-lived one, and the order of removals.
type history struct {
	mu         sync.Mutex
	claims     []claim
	departures int
}

// watch keeps the history current until the context ends.
func (h *history) watch(ctx context.Context, config *rest.Config) error {
	_, err := watch.Start(ctx, config, func(object client.Object, gone bool) { h.record(object.(*v1.NodeClaim), gone) }, &v1.NodeClaim{})
	return err
}

func (h *history) record(nodeClaim *v1.NodeClaim, deleted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.claims, func(c claim) bool { return c.name == nodeClaim.Name })
	if i < 0 {
		i = len(h.claims)
		h.claims = append(h.claims, claim{name: nodeClaim.Name})
	}
	c := &h.claims[i]
	c.node, c.pool, c.zone = nodeClaim.Status.NodeName, nodeClaim.Labels[v1.NodePoolLabelKey], nodeClaim.Labels[corev1.LabelTopologyZone]
	switch {
	case deleted:
		c.phase = gone
	case nodeClaim.DeletionTimestamp != nil:
		c.phase = leaving
	case inventory.IsTrue(nodeClaim, v1.ConditionTypeInitialized):
		c.phase = running
	}
	if c.phase >= leaving && c.departure == 0 {
		h.departures++
		c.departure = h.departures
	}
}

func (h *history) snapshot() []claim {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.claims)
}
