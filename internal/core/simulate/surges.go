package simulate

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Successors implements surges.Simulator. A copy has a UID of its own, so that core goes on counting the pod itself.
func (s Simulator) Successors(ctx context.Context, pods []*corev1.Pod) (int, error) {
	copies := schedulable(pods)
	for _, successor := range copies {
		successor.UID, successor.Name, successor.Spec.NodeName = successor.UID+"-successor", successor.Name+"-successor", ""
		// Its generic ephemeral volumes are made where it lands.
		*successor = *steering.NextJob(successor)
		// The scheduler passes over a preference and a soft taint, where core would first try a new node.
		successor.Spec.Tolerations = append(successor.Spec.Tolerations,
			corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	ctx, nodes := quietly(ctx), s.Cluster.DeepCopyNodes().Active()
	ready := lo.Filter(nodes, func(n *state.StateNode, _ int) bool { return n.Initialized() })
	scheduler, err := s.withoutLaunches(ctx, copies, ready)
	if err != nil {
		return 0, fmt.Errorf("simulating the successor to pod %s, %w", client.ObjectKeyFromObject(pods[0]), err)
	}
	results, err := scheduler.Solve(ctx, copies)
	return housed(results).Len(), err
}

// Crowded implements surges.Simulator. The nodes are marked for deletion, so their pods are among those on their way.
func (s Simulator) Crowded(ctx context.Context, nodes, shunned []*inventory.Node) (sets.Set[types.UID], error) {
	released, others := lo.FilterReject(podsOn(nodes), func(pod *corev1.Pod, _ int) bool { return marks.IsReleased(pod) })
	if len(released) == 0 || len(others) == 0 {
		return nil, nil
	}
	results, err := s.solve(quietly(ctx), nil, released, providerIDs(shunned))
	if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("simulating the rest of node %s, %w", nodes[0].Name(), err)
	}
	// Core plans no room for a pod that it could not evict, and neither did the command.
	planned := uids(lo.Keys(results.PodErrors))
	for _, claim := range results.NewNodeClaims {
		planned = planned.Union(uids(claim.Pods))
	}
	for _, node := range results.ExistingNodes {
		planned.Insert(uids(node.Pods).UnsortedList()...)
	}
	return uids(others).Intersection(planned).Difference(housed(results)), nil
}
