package plan

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// passedOver warns of the nodes that stay although one with a lower priority goes, with a warning for each cause.
func passedOver(going []*inventory.Node, keep []order.Pick) []string {
	chosen := lo.Reject(going, func(n *inventory.Node, _ int) bool { return n.Named && !n.NamedByKey() })
	if len(chosen) == 0 {
		return nil
	}
	lowest := lo.MinBy(chosen, func(a, b *inventory.Node) bool { return a.Priority < b.Priority })
	cause := func(n *inventory.Node) string {
		switch {
		case lowest.SingledOut() && !n.SingledOut():
			return "marked nodes go first"
		case n.MarkUnusable():
			return "its " + apis.RemoveAnnotationKey + " is unusable"
		case n.Protected():
			return "protected nodes go last"
		case lowest.Leftover:
			return "that node was launched for a replacement that has been given up"
		default:
			return "groups go only whole"
		}
	}
	higher := lo.FilterMap(keep, func(pick order.Pick, _ int) (*inventory.Node, bool) {
		return pick.Node, pick.Priority > lowest.Priority
	})
	return lo.Map(lo.PartitionBy(higher, cause), func(nodes []*inventory.Node, _ int) string {
		return fmt.Sprintf("The higher priority of %s is passed over for %s, because %s. "+
			"To have a certain node go or none, mark only that one with %s=true.",
			print.Some(print.NamesOf(nodes)), lowest.Name(), cause(nodes[0]), apis.RemoveAnnotationKey)
	})
}

// unfinishedRemove warns of the marks that only this change of replicas would give effect.
func unfinishedRemove(going []*inventory.Node, before int64) []string {
	marked := lo.Filter(going, func(n *inventory.Node, _ int) bool {
		return n.Request != nil && !n.NamedByKey() && n.Request.Generation == n.Pool.Generation && *n.Pool.Spec.Replicas != before
	})
	if len(marked) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("A remove that still runs or was killed has named %s, so a lower replicas takes that first. "+
		"The extension ends such a request after 5 minutes.", print.Some(print.NamesOf(marked)))}
}
