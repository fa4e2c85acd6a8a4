package fence

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/intstr"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

// Spec is the part of a NodePool's spec that a fence changes, as it is stored. Core's own types would write 10 back as
// "10", 8h as 8h0m0s and an empty list of budgets as the default one, each of which GitOps sees as a change.
type Spec struct {
	Replicas   int64                         `json:"replicas"`
	Limits     map[string]intstr.IntOrString `json:"limits,omitzero"`
	Disruption struct {
		Budgets []json.RawMessage `json:"budgets"`
	} `json:"disruption"`
}

// Raised bars launches and disruptions. The limit alone would make TerminateFirstDrift empty a drifted pool.
// Without reasons, the budget is for those that the CRD takes by default.
func (s Spec) Raised(reasons ...v1.DisruptionReason) Spec {
	s.Limits = map[string]intstr.IntOrString{string(resources.Node): intstr.FromInt32(0)}
	s.Disruption.Budgets = append(slices.Clone(s.Disruption.Budgets), lo.Must(json.Marshal(v1.Budget{Nodes: marks.FenceBudget, Reasons: reasons})))
	return s
}

// Lifted takes away what is left of the fence, and keeps what others have written over it.
func (s Spec) Lifted(f *marks.Fence, replicas int64) Spec {
	s.Replicas = replicas
	// A writer that uses core's types turns the 0 into "0".
	if limit, limited := s.Limits[string(resources.Node)]; limited && limit.String() == "0" {
		s.Limits = f.Limits
	}
	s.Disruption.Budgets = slices.DeleteFunc(slices.Clone(s.Disruption.Budgets), func(stored json.RawMessage) bool {
		var budget v1.Budget
		return json.Unmarshal(stored, &budget) == nil && isFenceBudget(budget)
	})
	return s
}
