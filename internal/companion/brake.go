package companion

import (
	"context"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// brake pauses an unmodified Karpenter by a hold on every node.
type brake struct {
	engine *engine.Engine
	holds  *holder
	// paused has the pools that were paused at the last look, with an empty name for all.
	paused sets.Set[string]
}

// Follow implements pauses.Brake.
func (b *brake) Follow(ctx context.Context, all inventory.Pauses) {
	paused := sets.New(lo.Map(all.Standing(b.holds.source.Clock.Now()), func(p inventory.Pause, _ int) string { return p.Object.Spec.NodePool })...)
	if all.Unread != "" {
		paused.Insert("")
	}
	if !paused.Equal(b.paused) {
		b.paused = paused
		b.holds.wakeAll(ctx)
	}
}

// Holds implements pauses.Brake.
func (b *brake) Holds(ctx context.Context, pause inventory.Pause) (bool, error) {
	plan, err := b.engine.Plan(ctx)
	return err == nil && !slices.ContainsFunc(plan.Inventory.Nodes, func(n *inventory.Node) bool {
		return n.Node != nil && !n.Deleting && pause.Covers(n.Claim.Labels[v1.NodePoolLabelKey]) && !n.KeptFromStock()
	}), err
}
