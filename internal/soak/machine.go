package soak

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A machine is a NodeClaim and what its past says about it.
type machine struct {
	*v1.NodeClaim
	// reason is the last that core gave for disrupting it. The condition itself does not always last until the delete.
	reason v1.DisruptionReason
	// leaving means that its removal has been decided.
	leaving bool
	// waitedUntil is when a job last ended on it while it was leaving.
	waitedUntil time.Time
	// owedTo names the member of its group that went first.
	owedTo string
}

func (m *machine) pool() string { return m.Labels[v1.NodePoolLabelKey] }

func (m *machine) deleted() bool { return m.DeletionTimestamp != nil }

func (m *machine) condition(conditionType string) (status.Condition, bool) {
	return lo.Find(m.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType && c.IsTrue() })
}

func (m *machine) is(conditionType string) bool {
	_, found := m.condition(conditionType)
	return found
}

// machinesWhere is sorted, so that one history always gives one report.
func (r *replay) machinesWhere(test func(*machine) bool) []*machine {
	return lo.FilterMap(slices.Sorted(maps.Keys(r.machines)), func(name string, _ int) (*machine, bool) {
		return r.machines[name], test(r.machines[name])
	})
}

func names(machines []*machine) []string {
	return lo.Map(machines, func(m *machine, _ int) string { return m.Name })
}

func (r *replay) machineOn(node string) *machine {
	m, _ := lo.Find(lo.Values(r.machines), func(m *machine) bool { return m.Status.NodeName == node })
	return m
}

func (r *replay) initialized(m *machine) bool {
	node := r.nodes[m.Status.NodeName]
	return node != nil && node.Labels[v1.NodeInitializedLabelKey] == "true"
}

func (r *replay) static(m *machine) bool { return r.pools[m.pool()].Spec.Replicas != nil }

// committed reports whether the machine is on its pool's record of groups that have begun to go.
func (r *replay) committed(m *machine) bool {
	return slices.Contains(strings.Split(r.pools[m.pool()].Annotations[apis.RemovingAnnotationKey], ","), string(m.UID))
}

func (r *replay) jobsOn(node string) []string {
	return slices.Sorted(maps.Keys(lo.PickBy(r.jobs, func(_ string, pod *corev1.Pod) bool { return pod.Spec.NodeName == node })))
}

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
