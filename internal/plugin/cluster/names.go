package cluster

import (
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// Target is a node as the command line names it: NAME, node/NAME or nodeclaim/NAME.
type Target struct {
	Name                  string
	MayBeNode, MayBeClaim bool
}

// Names reports whether the target is a machine's Node or its NodeClaim.
func (t Target) Names(node, nodeClaim string) bool {
	return t.MayBeNode && node == t.Name || t.MayBeClaim && nodeClaim == t.Name
}

// TargetOf takes kubectl's spellings of the two kinds, so that the output of kubectl get -o name can be passed on.
func TargetOf(argument string) Target {
	kind, name, _ := strings.Cut(argument, "/")
	if name != "" {
		switch strings.ToLower(kind) {
		case "node", "nodes", "no":
			return Target{Name: name, MayBeNode: true}
		case "nodeclaim", "nodeclaims", "nodeclaim.karpenter.sh", "nodeclaims.karpenter.sh":
			return Target{Name: name, MayBeClaim: true}
		}
	}
	return Target{Name: argument, MayBeNode: true, MayBeClaim: true}
}

// Node finds an entry by the name of its Node or else of its NodeClaim, or returns nil.
func (s *Snapshot) Node(argument string) *inventory.Node {
	t := TargetOf(argument)
	var byClaim *inventory.Node
	for _, p := range s.Providers {
		for _, n := range p.Nodes {
			if t.MayBeNode && n.Node != nil && n.Node.Name == t.Name {
				return n
			} else if t.MayBeClaim && n.Claim.Name == t.Name {
				byClaim = n
			}
		}
	}
	return byClaim
}

// UnmanagedNode finds a Node that has no NodeClaim, or returns nil.
func (s *Snapshot) UnmanagedNode(argument string) *corev1.Node {
	t := TargetOf(argument)
	return lo.FindOrElse(s.Unmanaged, nil, func(node *corev1.Node) bool { return t.MayBeNode && node.Name == t.Name })
}

// UIDsOf returns the UIDs of the nodes' NodeClaims.
func UIDsOf(nodes []*inventory.Node) sets.Set[types.UID] {
	return sets.New(inventory.UIDs(nodes)...)
}

// Resolve finds the nodes that the names stand for, and refuses one that no NodePool manages.
func (s *Snapshot) Resolve(names []string) (nodes []*inventory.Node, missing []string, err error) {
	missing = []string{}
	for _, name := range lo.Uniq(names) {
		switch n := s.Node(name); {
		case n != nil && n.Pool != nil:
			nodes = append(nodes, n)
		case n != nil || s.UnmanagedNode(name) != nil:
			return nil, nil, exit.Refuse("no NodePool manages node %s; remove it with whatever created it", name)
		default:
			missing = append(missing, name)
		}
	}
	return lo.Uniq(nodes), missing, nil
}

// NoSuchNodes is the error for names that Resolve did not find.
func NoSuchNodes(names []string) error {
	return exit.With(exit.NotFound, "no Node or NodeClaim is named %s: already gone, or misspelled; nothing was changed (--ignore-not-found passes over it)", print.Some(names))
}
