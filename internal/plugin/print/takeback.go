package print

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// HasRequest reports whether a Node or a NodeClaim asks to be replaced.
func HasRequest(o metav1.Object) bool { return keys.Reader{}.Node(o.GetAnnotations()).Replace }

// TakeBackCommands returns the commands that take the replace key off those of the nodes whose drain has not begun. The
// key counts on the Node as well as on the NodeClaim.
func TakeBackCommands(nodes []*inventory.Node) []string {
	var onClaims, onNodes []string
	for _, n := range nodes {
		if n.Deleting || n.Committed {
			continue
		}
		if HasRequest(n.Claim) {
			onClaims = append(onClaims, n.Claim.Name)
		}
		if n.Node != nil && HasRequest(n.Node) {
			onNodes = append(onNodes, n.Node.Name)
		}
	}
	commands := []string{}
	add := func(kind string, names []string) {
		if len(names) > 0 {
			commands = append(commands, TakeBackCommand(kind, names))
		}
	}
	add("nodeclaim", onClaims)
	add("node", onNodes)
	return commands
}

// TakeBackCommand returns the command that takes the replace key off the named objects of one kind.
func TakeBackCommand(kind string, names []string) string {
	return fmt.Sprintf("kubectl annotate %s %s %s-", kind, strings.Join(slices.Sorted(slices.Values(names)), " "), apis.ReplaceAnnotationKey)
}

// TakeBack adds the commands that take a request back, if there are any.
func (p *Page) TakeBack(commands []string) {
	if len(commands) > 0 {
		p.Line("Until a node's drain begins, this takes the request back:")
	}
	for _, command := range commands {
		p.Line("  %s", command)
	}
}
