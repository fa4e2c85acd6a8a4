package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

func (a *app) planCommand() *cobra.Command {
	var replicas int64
	cmd := &cobra.Command{
		Use:   "plan POOL [--replicas=N]",
		Short: "Show which nodes a pool would give up first",
		Long: `For a static NodePool, show which nodes a scale-down to --replicas would take now, in order, and why. For a dynamic one,
show the nodes in the order in which they would be tried, and what holds each. Writes nothing.`,
		Example: `  kubectl scaledown plan web
  kubectl scaledown plan gpu --replicas=2
  kubectl scaledown plan gpu --replicas=2 -o json | jq -r '.remove[].node'`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: once(a.completing(poolNames)),
		PreRunE:           func(*cobra.Command, []string) error { return checkReplicas(replicas) },
	}
	cmd.RunE = a.connected(func(ctx context.Context, kube cluster, args []string) error {
		if !cmd.Flags().Changed("replicas") {
			return a.show(ctx, kube, false, func(s *snapshot) (result, error) { return s.lineup(ctx, args[0]) })
		}
		s, err := kube.snapshotToShrink(ctx, args[0])
		if err != nil {
			return err
		}
		forecast, err := s.plan(args[0], replicas)
		if err != nil {
			return err
		}
		return a.format.print(a.Out, forecast)
	})
	cmd.Flags().Int64Var(&replicas, "replicas", 0, "The replicas to plan for (required for a static pool)")
	return cmd
}

func checkReplicas(replicas int64) error {
	if replicas < 0 {
		return fmt.Errorf("--replicas is %d, but must be 0 or more", replicas)
	}
	return nil
}

// forecast is what a static pool would do at other replicas.
type forecast struct {
	NodePool string                 `json:"nodePool"`
	Stock    bool                   `json:"stock"`
	Replicas change[int64]          `json:"replicas"`
	Remove   []removal              `json:"remove"`
	Keep     []placed               `json:"keep"`
	Zones    change[map[string]int] `json:"zones"`
	Notes    []note                 `json:"notes"`
	Warnings []string               `json:"warnings"`

	now time.Time
}

type change[T any] struct {
	Before T `json:"before"`
	After  T `json:"after"`
}

type placed struct {
	machine
	Zone  string `json:"zone"`
	Group string `json:"group,omitempty"`
}

type action string

const (
	actionRemove action = "Remove"
	actionDrain  action = "Drain"
	actionWait   action = "CloseAndWait"
)

type removal struct {
	placed
	Action   action      `json:"action"`
	Why      string      `json:"why"`
	Evicts   []described `json:"evicts"`
	WaitsFor []described `json:"waitsFor"`
}

func (s *snapshot) staticPool(name string) (provider, *inventory.Pool, error) {
	p, pool, err := s.pool(name)
	if err == nil && !pool.Static() {
		err = refuse("NodePool %s is dynamic and has no replicas; see kubectl scaledown plan %[1]s", name)
	}
	return p, pool, err
}

func (s *snapshot) plan(name string, replicas int64) (*forecast, error) {
	p, pool, err := s.staticPool(name)
	if err != nil {
		return nil, err
	}
	f := s.forecast(p, pool, replicas)
	f.Notes = poolNotes(p.Inventory, pool)
	f.Warnings = append(f.Warnings, s.fenceWarnings(name)...)
	if f.Stock = p.stock; f.Stock {
		f.Warnings = append(f.Warnings, stockWarnings(pool, f)...)
	}
	return f, nil
}

// stockWarnings says how to get the plan carried out where the extension does not run.
func stockWarnings(pool *inventory.Pool, f *forecast) []string {
	warnings := []string{fmt.Sprintf("This looks like stock Karpenter, which chooses differently: kubectl scale would not follow this order. "+
		"To follow it, run kubectl scaledown scale %s --replicas=%d.", pool.Name, f.Replicas.After)}
	going := lo.Keyify(lo.Map(f.Remove, func(r removal, _ int) machine { return r.machine }))
	if busy := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return lo.HasKey(going, machineOf(n)) && len(fence.Jobs(n)) > 0 }); len(busy) > 0 {
		warnings = append(warnings, fmt.Sprintf("That command cannot wait on stock, and refuses while on-completion pods run on %s.", some(namesOf(busy))))
	}
	return warnings
}

// forecast leaves the pool's entry at the new replicas.
func (s *snapshot) forecast(p provider, pool *inventory.Pool, replicas int64) *forecast {
	f := &forecast{
		NodePool: pool.Name, Replicas: change[int64]{*pool.Spec.Replicas, replicas}, Remove: []removal{},
		Zones: change[map[string]int]{pool.Zones, maps.Clone(pool.Zones)}, now: s.now,
	}
	pool.Rescale(replicas)
	proposal := scaledown.For(pool)
	waiting := lo.Keyify(pack.Nodes(proposal.Waiting()...))
	for _, u := range proposal.Remove {
		for _, member := range u {
			f.Remove = append(f.Remove, removalOf(member.Node, proposal.Why(u, member), lo.HasKey(waiting, member.Node)))
			if member.Zone != "" {
				f.Zones.After[member.Zone]--
			}
		}
	}
	f.Keep = lo.Map(proposal.Keep, func(pick order.Pick, _ int) placed { return placedOf(pick.Node) })
	going := pack.Nodes(proposal.Remove...)
	f.Warnings = append([]string{}, slices.Concat(
		s.complaints, sizeWarnings(pool, len(going)), strandedWarnings(proposal.Stranded, going), drainWarnings(going, p.Cap),
	)...)
	return f
}

// poolNotes covers the nodes that stay too: a mistake may be why they do.
func poolNotes(inv *inventory.Inventory, pool *inventory.Pool) []note {
	found := explain.PoolNotes(inv, pool)
	for _, n := range pool.Active {
		found = append(found, explain.NodeNotes(inv, n)...)
	}
	return lo.Uniq(lo.Map(found, func(n explain.Note, _ int) note { return noteOf(n) }))
}

func placedOf(n *inventory.Node) placed {
	return placed{machine: machineOf(n), Zone: n.Zone, Group: lo.FromPtr(n.Group).Name}
}

func removalOf(n *inventory.Node, why string, waits bool) removal {
	// Not the movable pods: a skip-reschedule pod is evicted too.
	evicted := lo.Filter(n.Pods, func(pod *corev1.Pod, _ int) bool {
		return podutils.IsActive(pod) && !podutils.IsOwnedByDaemonSet(pod) && !podutils.IsOwnedByNode(pod) && !slices.Contains(n.Awaited, pod)
	})
	return removal{
		placed: placedOf(n), Why: why, Evicts: describePods(evicted), WaitsFor: describePods(n.Awaited),
		Action: lo.If(waits, actionWait).ElseIf(len(evicted) > 0, actionDrain).Else(actionRemove),
	}
}

func badKeyWarnings(pool *inventory.Pool) []string {
	return lo.Map(pool.Keys.Problems, func(problem keys.Problem, _ int) string { return explain.BadKey(pool, problem) + "." })
}

// sizeWarnings says where the pool would not simply shrink to its replicas.
func sizeWarnings(pool *inventory.Pool, removed int) []string {
	warnings := badKeyWarnings(pool)
	if missing := *pool.Spec.Replicas - int64(len(pool.Active)); missing > 0 {
		warnings = append(warnings, fmt.Sprintf("The pool has %s, so Karpenter would launch %d more.", words.Count(len(pool.Active), "node"), missing))
	}
	if removed < pool.Surplus() {
		warnings = append(warnings, stopsShort(pool, removed))
	}
	return warnings
}

func stopsShort(pool *inventory.Pool, removed int) string {
	warning := fmt.Sprintf("The pool would stop at %s: a group goes only whole, and only if the cap allows its size.", words.Count(len(pool.Active)-removed, "node"))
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
			warnings = append(warnings, fmt.Sprintf(format, some(namesOf(nodes))))
		}
	}
	warn("A static pool reaches its replicas even through protected nodes, and would take %s.", (*inventory.Node).Protected)
	warn("PodDisruptionBudgets would hold up the drain of %s; kubectl scaledown why names them.", func(n *inventory.Node) bool { return len(n.Undrainable) > 0 })
	if limit > 0 && len(going) > limit {
		warnings = append(warnings, fmt.Sprintf("--max-scale-down-parallelism lets %s go at a time.", words.Count(limit, "node")))
	}
	return warnings
}
