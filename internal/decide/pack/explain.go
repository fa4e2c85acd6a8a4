package pack

import (
	"fmt"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
)

// Explain says why a member of a picked unit goes, by comparing it with the first node in order that stays.
func Explain(method order.Method, u Unit, member order.Pick, staying []order.Pick) string {
	if len(u) > 1 {
		return fmt.Sprintf("%s; one of the %d nodes of group %s", method.Explain(member, nil), len(u), member.Group.Name)
	}
	for _, next := range staying {
		// A group that stays may have members that rank ahead, and so may a node that could not go.
		if next.Group == nil && next.Rank.Compare(member.Rank) >= 0 {
			return method.Explain(member, &next)
		}
	}
	return method.Explain(member, nil)
}
