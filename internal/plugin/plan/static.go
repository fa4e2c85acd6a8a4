package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Forecast is what a static pool would do at other replicas.
type Forecast struct {
	NodePool string                 `json:"nodePool"`
	Stock    bool                   `json:"stock"`
	Replicas Change[int64]          `json:"replicas"`
	Remove   []Removal              `json:"remove"`
	Keep     []Placed               `json:"keep"`
	Zones    Change[map[string]int] `json:"zones"`
	Notes    []print.Note           `json:"notes"`
	Warnings []string               `json:"warnings"`

	// Decided has what Decide says of each of the pool's nodes, by its NodeClaim's UID.
	Decided map[types.UID]decide.Member `json:"-"`
	// StopsShort says why the pool would stay above the new replicas, and is "" if it would not.
	StopsShort string `json:"-"`
	// Surprises are the warnings about the choice itself. They are of no use to a command that names its nodes.
	Surprises []string `json:"-"`

	now time.Time
}

// Change is a value before and after a scale-down.
type Change[T any] struct {
	Before T `json:"before"`
	After  T `json:"after"`
}

// Placed is a node with its zone and its group.
type Placed struct {
	print.Machine
	Zone  string `json:"zone"`
	Group string `json:"group,omitempty"`
}

// Action says how a node leaves.
type Action string

const (
	actionRemove Action = "Remove"
	actionDrain  Action = "Drain"
	actionWait   Action = "CloseAndWait"
)

// Removal is a node that goes, and what becomes of its pods.
type Removal struct {
	Placed
	Action   Action            `json:"action"`
	Why      string            `json:"why"`
	Evicts   []print.Described `json:"evicts"`
	WaitsFor []print.Described `json:"waitsFor"`
}

// At returns what a static pool would do if it were scaled to the given replicas. The keys count on stock too, where
// scale gives them effect.
func At(ctx context.Context, kube cluster.Client, contents cluster.Contents, name string, replicas int64) (*Forecast, error) {
	then, err := kube.Complete(ctx, contents.WithReplicas(name, replicas), cluster.AsExtended)
	if err != nil {
		return nil, err
	}
	var before int64
	for _, pool := range contents.Objects.NodePools {
		if pool.Name == name {
			before = lo.FromPtr(pool.Spec.Replicas)
		}
	}
	return Static(then, name, before)
}

// Static is ForecastOf with the notes and the advice that plan prints.
func Static(then *cluster.Snapshot, name string, before int64) (*Forecast, error) {
	f, err := ForecastOf(then, name, before)
	if err != nil {
		return nil, err
	}
	p, pool, _ := then.Pool(name)
	f.Notes = poolNotes(p.Inventory, pool)
	f.Warnings = append(f.Warnings, slices.Concat(f.Surprises, fencing.Warnings(then, name))...)
	if f.Stock = p.Controller.Stock(); f.Stock {
		f.Warnings = append(f.Warnings, stockWarnings(pool, f)...)
	}
	return f, nil
}

// stockWarnings says how to get the plan carried out where the extension does not run.
func stockWarnings(pool *inventory.Pool, f *Forecast) []string {
	warnings := []string{fmt.Sprintf("This is stock Karpenter, which chooses differently: kubectl scale would not follow this order. "+
		"To follow it, run kubectl scaledown scale %s --replicas=%d.", pool.Name, f.Replicas.After)}
	going := lo.Keyify(lo.Map(f.Remove, func(r Removal, _ int) print.Machine { return r.Machine }))
	if busy := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool {
		return lo.HasKey(going, print.MachineOf(n)) && len(fence.Jobs(n)) > 0
	}); len(busy) > 0 {
		warnings = append(warnings, fmt.Sprintf("That command cannot wait on stock, and refuses while on-completion pods run on %s.", print.Some(print.NamesOf(busy))))
	}
	return warnings
}

// ForecastOf returns what the controller decides for a static pool, in a snapshot that has its new replicas already.
func ForecastOf(then *cluster.Snapshot, name string, before int64) (*Forecast, error) {
	p, pool, err := then.StaticPool(name)
	if err != nil {
		return nil, err
	}
	f := &Forecast{
		NodePool: name, Replicas: Change[int64]{before, *pool.Spec.Replicas}, Remove: []Removal{},
		Zones: Change[map[string]int]{pool.Zones, maps.Clone(pool.Zones)}, Decided: map[types.UID]decide.Member{}, now: then.Now,
	}
	waits := map[*inventory.Node]bool{}
	for _, unit := range p.Decide().Units {
		if unit.Members[0].Node.Pool != pool {
			continue
		}
		waiting := slices.ContainsFunc(unit.Members, awaitsCompletion)
		for _, member := range unit.Members {
			f.Decided[member.Node.Claim.UID] = member
			if unit.Cause == decide.CauseScaledDown {
				waits[member.Node] = waiting
			}
		}
	}
	// A decision does not keep the order of its choice, or the reasons. They come from the function that Decide asks.
	choice := scaledown.For(pool)
	var going []*inventory.Node
	for _, unit := range choice.Remove {
		for _, pick := range unit {
			waiting, goes := waits[pick.Node]
			if !goes {
				continue
			}
			going = append(going, pick.Node)
			f.Remove = append(f.Remove, RemovalOf(pick.Node, choice.Why(unit, pick), waiting))
			if pick.Zone != "" {
				f.Zones.After[pick.Zone]--
			}
		}
	}
	f.Keep = lo.Map(choice.Keep, func(pick order.Pick, _ int) Placed { return placedOf(pick.Node) })
	f.Surprises = slices.Concat(passedOver(going, choice.Keep), unfinishedRemove(going, before))
	if len(going) < pool.Surplus() {
		f.StopsShort = stopsShort(pool, len(going))
	}
	f.Warnings = append([]string{}, slices.Concat(
		then.Warnings, print.PauseWarnings(pool), sizeWarnings(pool), lo.Compact([]string{f.StopsShort}), strandedWarnings(choice.Stranded, going), drainWarnings(going, p.Cap),
	)...)
	return f, nil
}

func awaitsCompletion(member decide.Member) bool {
	return slices.ContainsFunc(member.Blockers, func(b decide.Blocker) bool { return b.Reason == apis.ReasonAwaitingCompletion })
}

// poolNotes returns the notes on a pool and on its nodes, also those that stay, since a mistake may be why they do.
func poolNotes(inv *inventory.Inventory, pool *inventory.Pool) []print.Note {
	found := explain.PoolNotes(inv, pool)
	for _, n := range pool.Active {
		found = append(found, explain.NodeNotes(inv, n)...)
	}
	return lo.Uniq(lo.Map(found, func(n explain.Note, _ int) print.Note { return print.NoteOf(n) }))
}

func placedOf(n *inventory.Node) Placed {
	return Placed{Machine: print.MachineOf(n), Zone: n.Zone, Group: lo.FromPtr(n.Group).Name}
}

// RemovalOf describes a node that goes for the given reason. It waits if it or its group has on-completion pods.
func RemovalOf(n *inventory.Node, why string, waits bool) Removal {
	// These are more than the movable pods, since a skip-reschedule pod is evicted too.
	evicted := lo.Filter(n.Pods, func(pod *corev1.Pod, _ int) bool {
		return podutils.IsActive(pod) && !podutils.IsOwnedByDaemonSet(pod) && !podutils.IsOwnedByNode(pod) && !slices.Contains(n.Awaited, pod)
	})
	return Removal{
		Placed: placedOf(n), Why: why, Evicts: print.DescribePods(evicted), WaitsFor: print.DescribePods(n.Awaited),
		Action: lo.If(waits, actionWait).ElseIf(len(evicted) > 0, actionDrain).Else(actionRemove),
	}
}

// sizeWarnings says where the pool would not simply shrink to its replicas.
func sizeWarnings(pool *inventory.Pool) []string {
	warnings := print.BadKeyWarnings(pool)
	if missing := *pool.Spec.Replicas - int64(len(pool.Active)); missing > 0 {
		warnings = append(warnings, fmt.Sprintf("The pool has %s, so Karpenter would launch %d more.", words.Count(len(pool.Active), "node"), missing))
	}
	return warnings
}

func stopsShort(pool *inventory.Pool, removed int) string {
	if n, found := lo.Find(pool.Active, (*inventory.Node).MarkUnusable); found {
		return fmt.Sprintf("The pool would stop at %s until %s is corrected on %s.",
			words.Count(len(pool.Active)-removed, "node"), apis.RemoveAnnotationKey, n.MarkedBy.Name())
	}
	warning := fmt.Sprintf("The pool would stop at %s: a group goes only whole, and only if the cap allows its size.", words.Count(len(pool.Active)-removed, "node"))
	if n, found := lo.Find(pool.Active, func(n *inventory.Node) bool { return n.MarkedBy != nil && n.Group != nil }); found {
		warning += fmt.Sprintf(" No other node goes in the place of group %s, which %s has marked.", n.Group.Name, apis.RemoveAnnotationKey)
	}
	if reachable, ok := scaledown.ReachableReplicas(pool); ok {
		warning += fmt.Sprintf(" It can reach --replicas=%d.", reachable)
	}
	return warning
}

// drainWarnings says what would slow the removals down.
func drainWarnings(going []*inventory.Node, limit int) []string {
	var warnings []string
	warn := func(format string, is func(*inventory.Node) bool) {
		if nodes := lo.Filter(going, func(n *inventory.Node, _ int) bool { return is(n) }); len(nodes) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, print.Some(print.NamesOf(nodes))))
		}
	}
	warn("A static pool reaches its replicas even through protected nodes, and would take %s.", func(n *inventory.Node) bool {
		return n.Protected() && !n.SingledOut()
	})
	warn("Protection would keep %s, which remove has named, and no other node would go instead.", func(n *inventory.Node) bool {
		return n.Protected() && n.Named && !n.NamedByKey()
	})
	warn("Protection would keep %s, which "+apis.RemoveAnnotationKey+" has marked, and no other node would go instead.", func(n *inventory.Node) bool {
		return n.Protected() && (n.MarkedBy != nil || n.NamedByKey())
	})
	warn("PodDisruptionBudgets would hold up the drain of %s; kubectl scaledown why names them.", func(n *inventory.Node) bool { return len(n.Undrainable) > 0 })
	if limit > 0 && len(going) > limit {
		warnings = append(warnings, fmt.Sprintf("--max-scale-down-parallelism lets %s go at a time.", words.Count(limit, "node")))
	}
	return warnings
}

// strandedWarnings names the pods that would be left without a node, by the node that is their last.
func strandedWarnings(stranded []inventory.Pin, going []*inventory.Node) []string {
	place := map[*inventory.Node]int{}
	for i, n := range going {
		place[n] = i
	}
	pods := map[*inventory.Node][]string{}
	for _, pin := range stranded {
		last := lo.MaxBy(pin.Hosts(), func(a, b *inventory.Node) bool { return place[a] > place[b] })
		pods[last] = append(pods[last], client.ObjectKeyFromObject(pin.Pod).String())
	}
	return lo.FilterMap(going, func(n *inventory.Node, _ int) (string, bool) {
		return fmt.Sprintf("Node %s in zone %s is the last of the pool that can use the volume of %s, which would stay Pending unless another pool has a node for it.",
			n.Name(), lo.CoalesceOrEmpty(n.Zone, print.None), print.Some(pods[n])), len(pods[n]) > 0
	})
}
