package removal

import (
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// lastJobs is decide.ObservedNode.LastJobAt, by NodeClaim.
type lastJobs map[types.UID]time.Time

// follow returns the times as of this inventory, and writes them into what is observed.
func (last lastJobs) follow(inv *inventory.Inventory, observed map[types.UID]decide.ObservedNode) lastJobs {
	next := lastJobs{}
	for _, pool := range inv.Pools {
		frozen := sync.OnceValue(pool.Frozen)
		for _, n := range pool.Nodes {
			waiting := len(n.Completing) > 0 || n.TaintMode == inventory.Closed && frozen()
			if at := lo.Ternary(waiting, inv.Now, last[n.Claim.UID]); !at.IsZero() {
				node := observed[n.Claim.UID]
				node.LastJobAt = at
				next[n.Claim.UID], observed[n.Claim.UID] = at, node
			}
		}
	}
	return next
}
