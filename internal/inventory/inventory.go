// Package inventory turns API objects into a snapshot with one entry per node. Every decision and every explanation starts from
// these entries, so that what is said and what is done cannot differ.
//
// The objects may be an informer cache's own: nothing here writes to them, and neither may a caller.
package inventory

import (
	"context"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Objects is the input of Build.
type Objects struct {
	NodePools  []*v1.NodePool
	NodeClaims []*v1.NodeClaim
	Nodes      []*corev1.Node
	// Pods is keyed by the name of the Node that they are bound to, and by "" for those that are not bound.
	Pods map[string][]*corev1.Pod
	PDBs []*policyv1.PodDisruptionBudget
	// Removals are the records that are in use.
	Removals []*v1alpha1.NodeRemoval
	// Marked holds the provider IDs that core, in its memory, has decided to remove. Its conditions say the same,
	// but other writers can drop those.
	Marked sets.Set[string]
	// Interruptions has the provider's notices.
	Interruptions Interruptions
	Pauses        Pauses
}

// Settings are the controller's flags that bear on the entries.
type Settings struct {
	Keys keys.Reader
	// Cap is the most nodes that may be removed at once in the cluster. Zero means no cap.
	Cap int
	// TerminateFirst means that a static pool at its node limit still replaces drifted nodes.
	TerminateFirst bool
	// AvoidableCost means that the figures on the NodeClaims are kept up to date.
	AvoidableCost bool
	// SortsBySavings means that core's emptiness and consolidation go by savings ratio, and not by disruption cost.
	SortsBySavings bool
	// BudgetsAwaitReboots means that a rebooted node uses its budget until it is initialized again.
	BudgetsAwaitReboots bool
}

// SettingsFrom reads the flags as the controller publishes them, so that it and the plugin cannot take them differently.
func SettingsFrom(flags marks.Settings) Settings {
	if c := flags.Companion; c != (marks.Companion{}) {
		return Settings{Keys: keys.Reader{
			Stock: true, HonorAutoscaler: flags.HonorClusterAutoscalerAnnotations,
			Companion: keys.Companion{Runs: true, OnCompletion: c.OnCompletion, Floors: c.Floors},
		}}
	}
	return Settings{
		Keys: keys.Reader{HonorAutoscaler: flags.HonorClusterAutoscalerAnnotations, Surge: flags.SurgeBeforeEvicting},
		Cap:  flags.MaxScaleDownParallelism, TerminateFirst: flags.TerminateFirstDrift, AvoidableCost: flags.AvoidableCost,
		SortsBySavings: flags.SortsBySavings, BudgetsAwaitReboots: flags.BudgetsAwaitReboots,
	}
}

// Inventory is the state of a cluster at one moment.
type Inventory struct {
	Settings
	Now   time.Time
	Pools map[string]*Pool
	// Nodes has an entry for each NodeClaim.
	Nodes []*Node
	// Unmanaged are the Nodes that have no NodeClaim.
	Unmanaged []*corev1.Node
	// Pending are the pods that the scheduler has found no node for.
	Pending []PendingPod
	// SkipIgnored are the pods on these nodes, and the pending ones, whose skip-reschedule does not count.
	SkipIgnored []*corev1.Pod
	// InterruptionsUnread means that any deleted node may have been interrupted.
	InterruptionsUnread bool
	// Pauses is empty on stock alone, where nothing heeds them.
	Pauses Pauses

	// timedIgnored means that an unmodified Karpenter runs which is too old to read a duration in do-not-disrupt.
	timedIgnored bool
	// ordinaryShapes has one ordinary pending pod of each shape, so that a large backlog is not tried on every node.
	ordinaryShapes func() []PendingPod
	pods           map[string][]*corev1.Pod
	// replicas has the active pods that each ReplicaSet controls, by its UID.
	replicas       func() map[types.UID][]*corev1.Pod
	readiness      func() map[types.UID]Readiness
	unboundDaemons func() map[string][]*corev1.Pod
	// released has the surges whose pods are released, by the same key.
	released map[types.UID][]*Surge
	pdbs     pdbIndex
	// reserved counts the released pods under each PodDisruptionBudget.
	reserved map[*policyv1.PodDisruptionBudget]int32
}

// Build makes the entries. The context carries core's options, which its eviction cost depends on.
func Build(ctx context.Context, objects Objects, settings Settings, now time.Time) *Inventory {
	reader := settings.Keys
	inv := &Inventory{
		Settings: settings,
		Now:      now,

		InterruptionsUnread: objects.Interruptions.Unread,

		Pools:          make(map[string]*Pool, len(objects.NodePools)),
		Nodes:          make([]*Node, 0, len(objects.NodeClaims)),
		pods:           objects.Pods,
		replicas:       sync.OnceValue(func() map[types.UID][]*corev1.Pod { return byReplicaSet(objects.Pods) }),
		readiness:      sync.OnceValue(func() map[types.UID]Readiness { return readinessByController(objects.Pods, now) }),
		unboundDaemons: sync.OnceValue(func() map[string][]*corev1.Pod { return daemonsByNode(objects.Pods[""]) }),
	}
	if !reader.Stock || reader.Companion.Runs {
		inv.Pauses = objects.Pauses
	}
	inv.timedIgnored = reader.Stock && timedIgnored(objects.Pods)
	recorded := readRecords(objects.Removals)
	for _, nodePool := range objects.NodePools {
		inv.Pools[nodePool.Name] = newPool(nodePool, recorded, settings, now)
		inv.Pools[nodePool.Name].Pause = inv.Pauses.On(nodePool.Name, now)
	}
	byProviderID := make(map[string]*corev1.Node, len(objects.Nodes))
	for _, node := range objects.Nodes {
		if node.Spec.ProviderID != "" {
			byProviderID[node.Spec.ProviderID] = node
		}
	}
	for _, claim := range objects.NodeClaims {
		n := &Node{Claim: claim, Node: byProviderID[claim.Status.ProviderID], Pool: inv.Pools[claim.Labels[v1.NodePoolLabelKey]]}
		if n.Pool != nil && BelongsTo(claim, n.Pool.NodePool) {
			n.PoolKeys = n.Pool.Keys
		} else {
			n.PoolKeys = FormerPoolKeys(reader, claim)
		}
		if n.Pool != nil {
			n.Pause = n.Pool.Pause
		} else {
			n.Pause = inv.Pauses.On(claim.Labels[v1.NodePoolLabelKey], now)
		}
		n.readClaim(reader, objects.Marked.Has(claim.Status.ProviderID), now)
		if claim.DeletionTimestamp != nil {
			// Events expire, so the record stands in for them.
			n.Interruption = max(objects.Interruptions.For(claim), recorded.interrupted[claim.UID])
		}
		if n.Node != nil {
			n.readNode(reader, recorded.closures[claim.UID], now)
		}
		n.readDrift(reader, now)
		if n.Pool != nil {
			n.Pool.add(n)
		}
		inv.Nodes = append(inv.Nodes, n)
	}
	inv.pdbs = newPDBIndex(objects.PDBs)
	inv.reserveRoom()
	pods := podReader{inv: inv, clock: frozenClock{now: now}}
	inv.SkipIgnored = pods.readPending(objects.Pods[""])
	inv.SkipIgnored = append(inv.SkipIgnored, pods.readBound(ctx, objects.Pods)...)
	claimed := lo.SliceToMap(inv.Nodes, func(n *Node) (*corev1.Node, bool) { return n.Node, true })
	inv.Unmanaged = lo.Reject(objects.Nodes, func(node *corev1.Node, _ int) bool { return claimed[node] })
	for _, pool := range inv.Pools {
		pool.GroupLabelUnused = !pool.Keys.Atomic && pool.labelUnused(pool.Keys.GroupLabel)
		pool.DomainLabelUnused = pool.labelUnused(pool.Keys.Rollout.DomainLabel)
		pool.nameByKeys()
		pool.formGroups()
		pool.settleRequest()
		pool.spreadMarks(recorded)
	}
	return inv
}

// UnmanagedHosts returns entries for the Unmanaged Nodes that have only what it takes to judge their room.
func (inv *Inventory) UnmanagedHosts() []*Node {
	return lo.Map(inv.Unmanaged, func(node *corev1.Node, _ int) *Node {
		return &Node{
			Node: node, Pods: inv.pods[node.Name], Initialized: true, Cordoned: node.Spec.Unschedulable, Deleting: node.DeletionTimestamp != nil,
			Ready: nodeutils.GetCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue,
		}
	})
}

// Removals returns the nodes that count against the cap: all that are leaving, but for those that wait for their jobs
// or only for the cloud.
func (inv *Inventory) Removals() []*Node {
	return lo.Filter(inv.Nodes, func(n *Node, _ int) bool { return n.Leaving() && !n.Waiting() && !n.Drained() })
}

// Vanished returns an entry, from its last state, for a NodeClaim that no longer exists and so is not in the inventory.
func (inv *Inventory) Vanished(claim *v1.NodeClaim, interruption Interruption) *Node {
	n := &Node{Claim: claim, Pool: inv.Pools[claim.Labels[v1.NodePoolLabelKey]], Interruption: interruption}
	n.readClaim(inv.Keys, false, inv.Now)
	if !n.Deleting {
		n.Deleting, n.LeavingSince = true, inv.Now
	}
	n.readDrift(inv.Keys, inv.Now)
	return n
}
