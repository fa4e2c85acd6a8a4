package disruption

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/node/health"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// endOfTime is later than any toleration.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// nominationLife outlasts the time between two passes of core's provisioner over a pod that stays pending.
const nominationLife = 30 * time.Second

// noTypesLife outlasts the time between two passes of core's disruption loop.
const noTypesLife = time.Minute

// Observer collects what core knows about nodes: from its memory in the same process, and from its events.
type Observer struct {
	cluster *state.Cluster
	clock   clock.Clock
	queue   *coredisruption.Queue

	consolidation, drift verdictBook
	drains               drainBook
	refusals             refusalBook

	mu sync.Mutex
	// nominations holds when each pod was last headed for a NodeClaim, by the NodeClaim's name.
	nominations map[string]map[types.NamespacedName]time.Time
	// withoutTypes holds when core last passed over a pool for its lack of instance types, by the pool's name.
	withoutTypes map[string]time.Time
}

// NewObserver returns an Observer.
func NewObserver(cluster *state.Cluster, clk clock.Clock) *Observer {
	return &Observer{cluster: cluster, clock: clk, nominations: map[string]map[types.NamespacedName]time.Time{}, withoutTypes: map[string]time.Time{}}
}

// Follow must be called before any controller runs. The queue is built on the Observer's client, and so comes later.
func (o *Observer) Follow(queue *coredisruption.Queue) { o.queue = queue }

// Marked returns the provider IDs that core has decided to remove.
func (o *Observer) Marked() sets.Set[string] {
	return o.where((*state.StateNode).MarkedForDeletion)
}

func (o *Observer) where(is func(*state.StateNode) bool) sets.Set[string] {
	found := sets.New[string]()
	for n := range o.cluster.Nodes() {
		if is(n) {
			found.Insert(n.ProviderID())
		}
	}
	return found
}

// Observe returns what is known of the inventory's nodes, and forgets all others.
func (o *Observer) Observe(inv *inventory.Inventory) map[types.UID]decide.ObservedNode {
	nominated := o.where(func(n *state.StateNode) bool { return n.Nominated(o.clock) })
	nominees, withoutTypes := o.nominees(inv.Now), o.poolsWithoutTypes(inv.Now)
	drains, refused, replacements := o.drains.follow(inv), o.refusals.current(inv.Now), o.replacements()
	nodes := make(map[types.UID]decide.ObservedNode, len(inv.Nodes))
	for _, n := range inv.Nodes {
		id := n.Claim.Status.ProviderID
		known := decide.ObservedNode{
			Nominated: nominated.Has(id), NominatedPods: nominees[n.Claim.Name], Buffered: o.cluster.HasBufferPods(id),
			Consolidation: o.consolidation.get(n.Claim.UID), Drift: o.drift.get(n.Claim.UID),
			Drain: refused.addTo(drains[n.Claim.UID], n), Replacements: replacements[id],
			NoInstanceTypes: withoutTypes.Has(n.Claim.Labels[v1.NodePoolLabelKey]),
		}
		if repair := o.cluster.RepairPolicyMatcher(); repair != nil && n.Node != nil {
			if matches := repair.Match(n.Node); health.Resolve(matches, inv.Now, time.Time{}).Action == "" {
				eventually := health.Resolve(matches, endOfTime, time.Time{})
				known.Unhealthy, known.RepairAt = eventually.Condition, eventually.SelectedEligibleAt
			}
		}
		nodes[n.Claim.UID] = known
	}
	o.consolidation.keepOnly(nodes)
	o.drift.keepOnly(nodes)
	return nodes
}

// replacements names the NodeClaims that each command under way waits for, by its candidates' provider IDs. The tracker
// does not know those of repair, which core starts by itself.
func (o *Observer) replacements() map[string][]string {
	if o.queue == nil {
		return nil
	}
	o.queue.RLock()
	defer o.queue.RUnlock()
	return lo.MapValues(o.queue.ProviderIDToCommand, func(command *coredisruption.Command, _ string) []string {
		names := lo.Map(command.Replacements, func(r *coredisruption.Replacement, _ int) string { return r.Name })
		if reasonOf(command) == v1.DisruptionReasonDrifted {
			names = append(names, bootingHosts(command)...)
		}
		return names
	})
}

func (o *Observer) nominees(now time.Time) map[string][]types.NamespacedName {
	o.mu.Lock()
	defer o.mu.Unlock()
	nominees := map[string][]types.NamespacedName{}
	for claim, pods := range o.nominations {
		maps.DeleteFunc(pods, func(_ types.NamespacedName, at time.Time) bool { return now.Sub(at) > nominationLife })
		if nominees[claim] = lo.Keys(pods); len(pods) == 0 {
			delete(o.nominations, claim)
		}
	}
	return nominees
}

func (o *Observer) poolsWithoutTypes(now time.Time) sets.Set[string] {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.withoutTypes, func(_ string, at time.Time) bool { return now.Sub(at) > noTypesLife })
	return sets.KeySet(o.withoutTypes)
}

// Recorder returns a recorder for core that notes what its events alone tell, and tells the tracker of launches that found no capacity.
func (o *Observer) Recorder(inner events.Recorder, tracker *removal.Tracker) events.Recorder {
	return listener{Recorder: inner, hear: func(e events.Event) {
		switch object := e.InvolvedObject.(type) {
		case *v1.NodeClaim:
			if e.Reason == events.InsufficientCapacityError {
				tracker.LaunchFailed(object.Name, core.CapacityError.ReplaceAllString(e.Message, ""), o.clock.Now())
			} else if strings.HasPrefix(e.Message, core.NoInstanceTypesText) {
				o.mu.Lock()
				defer o.mu.Unlock()
				o.withoutTypes[object.Labels[v1.NodePoolLabelKey]] = o.clock.Now()
			}
		case *corev1.Node:
			o.drains.hear(object.UID, e.Message)
		case *corev1.Pod:
			if match := core.NominatedClaim.FindStringSubmatch(e.Message); match != nil {
				o.nominate(match[1], client.ObjectKeyFromObject(object))
			}
		}
	}}
}

func (o *Observer) nominate(claim string, pod types.NamespacedName) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.nominations[claim] == nil {
		o.nominations[claim] = map[types.NamespacedName]time.Time{}
	}
	o.nominations[claim][pod] = o.clock.Now()
}

// listener overhears the events that core publishes.
type listener struct {
	events.Recorder
	hear func(events.Event)
}

func (l listener) Publish(all ...events.Event) {
	for _, e := range all {
		l.hear(e)
	}
	l.Recorder.Publish(all...)
}
