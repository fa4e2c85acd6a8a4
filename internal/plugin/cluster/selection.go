package cluster

import (
	"k8s.io/apimachinery/pkg/labels"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Selection is what why was asked.
type Selection struct {
	Node     string
	NodePool string
	Selector labels.Selector
	All      bool
}

func (q Selection) SelectsEveryNode() bool {
	return q.Node == "" && q.NodePool == "" && q.Selector.Empty()
}

func (q Selection) Selects(nodeLabels labels.Set) bool {
	return q.Node == "" && (q.NodePool == "" || nodeLabels[v1.NodePoolLabelKey] == q.NodePool) && q.Selector.Matches(nodeLabels)
}

func LabelsOf(n *inventory.Node) labels.Set {
	if n.Node == nil {
		return n.Claim.Labels
	}
	return labels.Merge(n.Claim.Labels, n.Node.Labels)
}
