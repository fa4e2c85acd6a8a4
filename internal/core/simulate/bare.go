package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Refusal is the scheduler's answer where a pool can launch no node.
type Refusal struct{ error }

// BareNode returns a NodeClaim that the pool could launch once the nodes have gone, beside those that are planned. It has
// no pods. The scheduler is asked with placeholders, so that it heeds the limits, the DaemonSets and the reservations.
func (s Simulator) BareNode(ctx context.Context, pool *inventory.Pool, gone []*inventory.Node, planned []*scheduling.NodeClaim) (*scheduling.NodeClaim, error) {
	ctx, leaving := quietly(ctx), providerIDs(gone)
	staying := lo.Reject(s.Cluster.DeepCopyNodes().Active(), func(n *state.StateNode, _ int) bool { return leaving.Has(n.ProviderID()) })
	hosts := lo.Map(staying, func(n *state.StateNode, _ int) string { return n.HostName() })
	inPool := lo.Filter(planned, func(claim *scheduling.NodeClaim, _ int) bool { return claim.NodePoolName == pool.Name })
	pods := lo.Times(len(inPool)+1, func(i int) *corev1.Pod {
		pod := placeholder(pool.Name, hosts)
		if i < len(inPool) {
			// The scheduler charges the limits with the largest type that a new node may get.
			pod.Spec.NodeSelector[corev1.LabelInstanceTypeStable] = inPool[i].InstanceTypeOptions[0].Name
		}
		pod.CreationTimestamp = metav1.Unix(int64(i), 0)
		return pod
	})
	scheduler, err := s.Provisioner.NewScheduler(ctx, pods, staying, nil, schedulerOptions(ctx)...)
	if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
		return nil, Refusal{err}
	} else if err != nil {
		return nil, fmt.Errorf("simulating a new node of nodepool %s, %w", pool.Name, err)
	}
	results, err := scheduler.Solve(ctx, pods)
	if err != nil {
		return nil, fmt.Errorf("simulating a new node of nodepool %s, %w", pool.Name, err)
	}
	wanted := pods[len(inPool)]
	claim, found := lo.Find(results.NewNodeClaims, func(claim *scheduling.NodeClaim) bool {
		return slices.ContainsFunc(claim.Pods, func(pod *corev1.Pod) bool { return pod.UID == wanted.UID })
	})
	if !found {
		return nil, Refusal{lo.CoalesceOrEmpty(errors.Join(lo.Values(results.PodErrors)...), errors.New("no node was planned"))}
	}
	claim.Pods = nil
	return claim, nil
}

// placeholder asks for nothing but a new node of the pool. Its port keeps another placeholder off that node.
func placeholder(pool string, hosts []string) *corev1.Pod {
	const port = 1
	newHost := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn, Values: hosts}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "floor", UID: uuid.NewUUID()},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{v1.NodePoolLabelKey: pool},
			Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers:   []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: port, Protocol: corev1.ProtocolSCTP}}}},
			Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{newHost}}},
			}}},
		},
	}
}
