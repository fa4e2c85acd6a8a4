package blockers

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Insight is what the running controller knows beyond the API objects. The zero value knows nothing.
type Insight struct {
	// Nodes is keyed by the NodeClaim's UID.
	Nodes map[types.UID]NodeInsight
}

// NodeInsight is that knowledge for one node.
type NodeInsight struct {
	Nominated bool
	Buffered  bool
	// Unhealthy is the condition that repair is tolerating until RepairAt.
	Unhealthy corev1.NodeConditionType
	RepairAt  time.Time
	// Consolidation and Drift are the last simulations' verdicts.
	Consolidation, Drift Verdict
}

// Verdict is what a simulation found. The zero value means that there has been none.
type Verdict struct {
	// Reason is Eligible where the node can go.
	Reason apis.Reason
	// Pods found no place. Core names only some where there are many, and then Unplaced alone counts them.
	Pods     []types.NamespacedName
	Unplaced int
	// Detail is in words that are the same for the same state.
	Detail string
}

func (v Verdict) keeps() bool { return v.Reason != "" && v.Reason != apis.ReasonEligible }
