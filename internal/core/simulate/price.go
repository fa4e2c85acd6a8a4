package simulate

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter/cloud"
	"github.com/karpenter-scaledown/scaledown/internal/explain/avoidable"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Place implements savings.Simulator. It leaves out the pending pods and the nodes that are starting for them.
func (s Simulator) Place(ctx context.Context, vacated []*inventory.Node) (avoidable.Placement, error) {
	pods := schedulable(podsOn(vacated))
	if len(pods) == 0 {
		return avoidable.Placement{}, nil
	}
	gone := providerIDs(vacated)
	hosts := lo.Filter(s.Cluster.DeepCopyNodes().Active(), func(n *state.StateNode, _ int) bool { return n.Initialized() && !gone.Has(n.ProviderID()) })
	ctx = quietly(ctx)
	scheduler, err := s.Provisioner.NewScheduler(ctx, pods, hosts, uids(pods), schedulerOptions(ctx)...)
	if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
		scheduler, err = s.withoutLaunches(ctx, pods, hosts)
	}
	if err != nil {
		return avoidable.Placement{}, fmt.Errorf("simulating the cluster without %d nodes, %w", len(vacated), err)
	}
	results, err := scheduler.Solve(ctx, pods)
	placed := avoidable.Placement{Unplaced: len(results.PodErrors), NewNodes: len(results.NewNodeClaims)}
	for _, claim := range results.NewNodeClaims {
		offerings := lo.FlatMap(claim.InstanceTypeOptions, func(it *cloudprovider.InstanceType, _ int) []*cloudprovider.Offering {
			return cloud.Launchable(it.Offerings).Compatible(claim.Requirements)
		})
		if cheapest := cloudprovider.Offerings(offerings).Cheapest(); cheapest != nil {
			placed.Price += cheapest.Price
		}
		if claim.Requirements.Get(v1.CapacityTypeLabelKey).Has(v1.CapacityTypeSpot) {
			placed.SpotNodes++
		}
	}
	return placed, err
}
