package inventory

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Undrainable is a pod that cannot be evicted now: its one PodDisruptionBudget allows no disruption, or several
// select it, which the eviction API refuses outright.
type Undrainable struct {
	Pod  *corev1.Pod
	PDBs []*policyv1.PodDisruptionBudget
}

// pdbIndex finds a pod's budgets without trying each one in its namespace. A budget is filed under one of the labels
// that it requires, or under the bare namespace if it requires none.
type pdbIndex map[pdbSlot][]selectingPDB

type pdbSlot struct{ namespace, key, value string }

type selectingPDB struct {
	pdb      *policyv1.PodDisruptionBudget
	selector labels.Selector
}

func newPDBIndex(pdbs []*policyv1.PodDisruptionBudget) pdbIndex {
	index := pdbIndex{}
	for _, pdb := range pdbs {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil || pdb.Spec.Selector == nil {
			continue // The eviction API ignores these too.
		}
		slot := pdbSlot{namespace: pdb.Namespace}
		if required := pdb.Spec.Selector.MatchLabels; len(required) > 0 {
			slot.key = slices.Min(slices.Collect(maps.Keys(required)))
			slot.value = required[slot.key]
		}
		index[slot] = append(index[slot], selectingPDB{pdb: pdb, selector: selector})
	}
	return index
}

// selecting returns the budgets that apply to the pod.
func (index pdbIndex) selecting(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	if len(index) == 0 {
		return nil
	}
	var matches []*policyv1.PodDisruptionBudget
	collect := func(slot pdbSlot) {
		for _, candidate := range index[slot] {
			if candidate.selector.Matches(labels.Set(pod.Labels)) {
				matches = append(matches, candidate.pdb)
			}
		}
	}
	collect(pdbSlot{namespace: pod.Namespace})
	for key, value := range pod.Labels {
		collect(pdbSlot{namespace: pod.Namespace, key: key, value: value})
	}
	return matches
}

// coreWouldEvict follows core's pdb.Limits.CanEvictPods.
func coreWouldEvict(pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) bool {
	return len(pdbs) == 1 && (pdbs[0].Status.DisruptionsAllowed > 0 || allowsUnhealthy(pdbs[0]) && unready(pod))
}

// apiWouldEvict follows the API server's eviction subresource.
func apiWouldEvict(pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) bool {
	if podutils.IsPending(pod) {
		return true
	}
	status := pdbs[0].Status
	enoughHealthy := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
	return len(pdbs) == 1 && (status.DisruptionsAllowed > 0 || unready(pod) && (enoughHealthy || allowsUnhealthy(pdbs[0])))
}

func allowsUnhealthy(pdb *policyv1.PodDisruptionBudget) bool {
	return lo.FromPtr(pdb.Spec.UnhealthyPodEvictionPolicy) == policyv1.AlwaysAllow
}

func unready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
	})
}
