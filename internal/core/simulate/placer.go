package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	corescheduling "sigs.k8s.io/karpenter/pkg/scheduling"
	volumeutils "sigs.k8s.io/karpenter/pkg/utils/volume"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Homeless implements completion.Simulator. Before core knows all nodes, any pod might look homeless.
func (s Simulator) Homeless(ctx context.Context, _ *inventory.Inventory, pods []*corev1.Pod) ([]*corev1.Pod, error) {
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

// Landing implements completion.Simulator.
func (s Simulator) Landing(ctx context.Context, pods []*corev1.Pod, n *inventory.Node) ([]*corev1.Pod, error) {
	pods = lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		return lo.EveryBy(s.localVolumes(ctx, pod), func(hosts *corev1.NodeSelector) bool {
			matches, _ := schedulinghelpers.MatchNodeSelectorTerms(n.Node, hosts)
			return matches
		})
	})
	if len(pods) == 0 {
		return nil, nil
	}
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
func (s Simulator) withoutLaunches(ctx context.Context, pods []*corev1.Pod, nodes state.StateNodes) (*scheduling.Scheduler, error) {
	volumes := map[types.UID][]corescheduling.Requirements{}
	for _, pod := range pods {
		// A pod whose claim is missing is pending for that. It is judged without its volumes, and the others go on.
		volumes[pod.UID], _ = scheduling.NewVolumeTopology(s.View).GetRequirements(ctx, pod)
	}
	topology, err := scheduling.NewTopology(ctx, s.View, s.Cluster, nodes, nil, nil, pods, scheduling.IgnorePreferences)
	if err != nil {
		return nil, err
	}
	return adapter.Parts{View: s.View, Cluster: s.Cluster, Clock: s.Clock}.SchedulerOn(ctx, nodes, topology, volumes), nil
}

// HasLocalVolume implements completion.Simulator.
func (s Simulator) HasLocalVolume(ctx context.Context, pod *corev1.Pod) bool {
	return len(s.localVolumes(ctx, pod)) > 0
}

// localVolumes returns the node affinities of the pod's bound volumes that name a host. A volume that cannot be read
// keeps the pod pending by itself.
func (s Simulator) localVolumes(ctx context.Context, pod *corev1.Pod) []*corev1.NodeSelector {
	return lo.FilterMap(pod.Spec.Volumes, func(volume corev1.Volume, _ int) (*corev1.NodeSelector, bool) {
		claim, _ := volumeutils.GetPersistentVolumeClaim(ctx, s.View, pod, volume)
		stored := &corev1.PersistentVolume{}
		if claim == nil || claim.Spec.VolumeName == "" || s.View.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, stored) != nil {
			return nil, false
		}
		hosts := lo.FromPtr(stored.Spec.NodeAffinity).Required
		return hosts, slices.ContainsFunc(lo.FromPtr(hosts).NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
			return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == corev1.LabelHostname })
		})
	})
}
