package cluster

import (
	"k8s.io/apimachinery/pkg/labels"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Selection is the nodes that a command line asks about: one by its name, or those of a pool and a selector. All adds
// those that are merely needed.
type Selection struct {
	Node     string
	NodePool string
	Selector labels.Selector
	All      bool
}

// SelectsEveryNode reports whether nothing narrows the selection.
func (q Selection) SelectsEveryNode() bool {
	return q.Node == "" && q.NodePool == "" && q.Selector.Empty()
}

// Selects reports whether a node with these labels matches the pool and the selector.
func (q Selection) Selects(nodeLabels labels.Set) bool {
	return q.Node == "" && (q.NodePool == "" || nodeLabels[v1.NodePoolLabelKey] == q.NodePool) && q.Selector.Matches(nodeLabels)
}

// LabelsOf returns the labels of the NodeClaim and of its Node, whose values win.
func LabelsOf(n *inventory.Node) labels.Set {
	if n.Node == nil {
		return n.Claim.Labels
	}
	return labels.Merge(n.Claim.Labels, n.Node.Labels)
}
