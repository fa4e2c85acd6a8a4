package completion

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	corescheduling "sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plan"
	"github.com/karpenter-scaledown/scaledown/internal/view"
)

// reopen looks for pending pods that need a closed node, and reports whether to look again soon.
func (c *Controller) reopen(ctx context.Context, inv *inventory.Inventory, unwanted plan.Unwanted) (pending bool, err error) {
	start := c.source.Clock.Now()
	if start.Before(c.nextReopening) {
		return len(inv.Pending) > 0, nil
	}
	var errs []error
	pending = c.reopening.Search(inv, unwanted, plan.Placer{
		Homeless: func(pods []*corev1.Pod) []*corev1.Pod {
			homeless, err := c.simulator.Homeless(ctx, pods)
			errs = append(errs, err)
			return homeless
		},
		Landing: func(pods []*corev1.Pod, n *inventory.Node) []*corev1.Pod {
			landing, err := c.simulator.Landing(ctx, pods, n)
			errs = append(errs, err)
			return landing
		},
	})
	c.nextReopening = start.Add(restFactor * c.source.Clock.Since(start))
	return pending, errors.Join(errs...)
}

// Homeless implements Simulator. Before core knows all nodes, any pod might look homeless.
func (s CoreSimulator) Homeless(ctx context.Context, pods []*corev1.Pod) ([]*corev1.Pod, error) {
	if !s.Cluster.HasSynced() && !s.Cluster.Synced(ctx) {
		return nil, nil
	}
	ctx, nodes := quietly(ctx), s.Cluster.DeepCopyNodes().Active()
	lo.ForEach(pods, func(pod *corev1.Pod, _ int) { view.TolerateSoftTaints(pod) })
	scheduler, err := s.Provisioner.NewScheduler(ctx, pods, nodes, nil, schedulerOptions(ctx)...)
	if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
		scheduler, err = s.withoutLaunches(ctx, pods, nodes)
	}
	if err != nil {
		return nil, fmt.Errorf("simulating %d pending pods, %w", len(pods), err)
	}
	results, err := scheduler.Solve(ctx, pods)
	return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return results.PodErrors[pod] != nil }), err
}

// Landing implements Simulator.
func (s CoreSimulator) Landing(ctx context.Context, pods []*corev1.Pod, n *inventory.Node) ([]*corev1.Pod, error) {
	var opened state.StateNodes
	for known := range s.Cluster.Nodes() {
		if known.Node != nil && known.ProviderID() == n.Claim.Status.ProviderID {
			opened = append(opened, known.DeepCopy())
			opened[0].Node.Spec.Taints = slices.DeleteFunc(opened[0].Node.Spec.Taints, func(taint corev1.Taint) bool {
				return inventory.ClosesNode(taint) || taint.Effect == corev1.TaintEffectPreferNoSchedule
			})
		}
	}
	ctx = quietly(ctx)
	scheduler, err := s.withoutLaunches(ctx, pods, opened)
	if err != nil {
		return nil, fmt.Errorf("simulating the reopening of node %s, %w", n.Name(), err)
	}
	results, err := scheduler.Solve(ctx, pods)
	return lo.FlatMap(results.ExistingNodes, func(node *scheduling.ExistingNode, _ int) []*corev1.Pod { return node.Pods }), err
}

// withoutLaunches returns a scheduler that has only the given nodes. The provisioner's own needs a dynamic pool.
func (s CoreSimulator) withoutLaunches(ctx context.Context, pods []*corev1.Pod, nodes state.StateNodes) (*scheduling.Scheduler, error) {
	volumes := map[types.UID][]corescheduling.Requirements{}
	for _, pod := range pods {
		// A pod whose claim is missing is pending for that. It is judged without its volumes, and the others go on.
		volumes[pod.UID], _ = scheduling.NewVolumeTopology(s.View).GetRequirements(ctx, pod)
	}
	topology, err := scheduling.NewTopology(ctx, s.View, s.Cluster, nodes, nil, nil, pods, scheduling.IgnorePreferences)
	if err != nil {
		return nil, err
	}
	// Without pools the scheduler publishes no event, and so needs no recorder.
	return scheduling.NewScheduler(ctx, s.View, nil, s.Cluster, nodes, topology, nil, nil, nil, s.Clock, volumes, nil, scheduling.IgnorePreferences), nil
}
