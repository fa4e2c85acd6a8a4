// Package observe tells the engine what core knows about nodes: from core's memory in the same process, from its events,
// and from the calls that it makes. It remembers nothing itself.
package observe

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/state"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/commands"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Memory reads core's memory. It implements engine.Core.
type Memory struct {
	cluster *state.Cluster
	clock   clock.Clock
	queue   *coredisruption.Queue
}

// NewMemory returns a Memory.
func NewMemory(cluster *state.Cluster, clk clock.Clock) *Memory {
	return &Memory{cluster: cluster, clock: clk}
}

// Follow must be called before any controller runs. The queue is built on the engine's client, and so comes later.
func (m *Memory) Follow(queue *coredisruption.Queue) { m.queue = queue }

// Marked returns the provider IDs that core has decided to remove.
func (m *Memory) Marked() sets.Set[string] { return m.where((*state.StateNode).MarkedForDeletion) }

func (m *Memory) where(is func(*state.StateNode) bool) sets.Set[string] {
	found := sets.New[string]()
	for n := range m.cluster.Nodes() {
		if is(n) {
			found.Insert(n.ProviderID())
		}
	}
	return found
}

// Observe returns what core's memory has on the inventory's nodes.
func (m *Memory) Observe(inv *inventory.Inventory) map[types.UID]decide.ObservedNode {
	nominated, repairs := m.where(func(n *state.StateNode) bool { return n.Nominated(m.clock) }), m.repairs()
	nodes := make(map[types.UID]decide.ObservedNode, len(inv.Nodes))
	for _, n := range inv.Nodes {
		id := n.Claim.Status.ProviderID
		known := decide.ObservedNode{Nominated: nominated.Has(id), Buffered: m.cluster.HasBufferPods(id), Replacements: repairs[id]}
		if n.Node != nil {
			tolerated := adapter.Tolerated(m.cluster, n.Node, inv.Now)
			known.Unhealthy, known.RepairAt = tolerated.Condition, tolerated.Until
		}
		nodes[n.Claim.UID] = known
	}
	return nodes
}

// repairs names the replacements that each repair waits for, by its nodes' provider IDs. The ledger knows those of all
// other commands.
func (m *Memory) repairs() map[string][]string {
	if m.queue == nil {
		return nil
	}
	m.queue.RLock()
	defer m.queue.RUnlock()
	found := map[string][]string{}
	for id, command := range m.queue.ProviderIDToCommand {
		if commands.Reason(command) == core.Unhealthy {
			found[id] = commands.Replacements(command)
		}
	}
	return found
}
