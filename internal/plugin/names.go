package plugin

import (
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// target is a node as the command line names it: NAME, node/NAME or nodeclaim/NAME.
type target struct {
	name                  string
	mayBeNode, mayBeClaim bool
}

// targetOf takes kubectl's spellings of the two kinds, so that the output of kubectl get -o name can be passed on.
func targetOf(argument string) target {
	kind, name, _ := strings.Cut(argument, "/")
	if name != "" {
		switch strings.ToLower(kind) {
		case "node", "nodes", "no":
			return target{name: name, mayBeNode: true}
		case "nodeclaim", "nodeclaims", "nodeclaim.karpenter.sh", "nodeclaims.karpenter.sh":
			return target{name: name, mayBeClaim: true}
		}
	}
	return target{name: argument, mayBeNode: true, mayBeClaim: true}
}

// node finds an entry by the name of its Node or else of its NodeClaim, or returns nil.
func (s *snapshot) node(argument string) *inventory.Node {
	t := targetOf(argument)
	var byClaim *inventory.Node
	for _, p := range s.providers {
		for _, n := range p.Nodes {
			if t.mayBeNode && n.Node != nil && n.Node.Name == t.name {
				return n
			} else if t.mayBeClaim && n.Claim.Name == t.name {
				byClaim = n
			}
		}
	}
	return byClaim
}

// unmanagedNode finds a Node that has no NodeClaim, or returns nil.
func (s *snapshot) unmanagedNode(argument string) *corev1.Node {
	t := targetOf(argument)
	return lo.FindOrElse(s.unmanaged, nil, func(node *corev1.Node) bool { return t.mayBeNode && node.Name == t.name })
}
