package decide_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var startingMethods = []decide.Method{decide.ByScaleDown, decide.ByEmptiness, decide.ByStaticDrift, decide.ByDrift, decide.ByConsolidation}

// mostRounds allows for the blockers that show only once others have gone: the pool's policy hides a group's size, which
// hides a full budget, which hides a reservation.
const mostRounds = 5

var blockingReasons = []apis.Reason{
	apis.ReasonInvalidConfiguration, apis.ReasonScaleDownDisabledAnnotation, apis.ReasonDoNotDisruptPod, apis.ReasonMultiplePodDisruptionBudgets,
	apis.ReasonPodDisruptionBudget, apis.ReasonAwaitingCompletion, apis.ReasonGroupTooLarge, apis.ReasonAtomicScaleDownFailed, apis.ReasonNotInitialized,
	apis.ReasonNotUnreadyLongEnough, apis.ReasonNodeLimitReached, apis.ReasonScaleDownInProgress, apis.ReasonNodeGroupMinSizeReached,
	apis.ReasonMinimalResourceLimitExceeded, apis.ReasonConsolidationDisabled, apis.ReasonNotEmpty, apis.ReasonCapacityBuffer,
	apis.ReasonNotUnneededLongEnough, apis.ReasonNominated, apis.ReasonBudgetExhausted, apis.ReasonParallelismLimitReached, apis.ReasonNoPlaceToMovePods,
	apis.ReasonNoCheaperReplacement, apis.ReasonSavingsBelowThreshold, apis.ReasonAwaitingReplacement, apis.ReasonReplacementFailing,
	apis.ReasonRolloutStuck, apis.ReasonRolloutPaused, apis.ReasonAwaitingRolloutTurn, apis.ReasonPaused, apis.ReasonOutsideWindow,
}

var _ = Describe("In a random cluster", func() {
	It("acting and explaining agree, and no start breaks a limit", func() {
		seen := map[string]int{}
		Property(func(t *rapid.T, g Gomega) {
			// Several in each run, so that the rarest blocker is met whatever the seed.
			for range 3 {
				expectAgreement(g, randomWorld(t).decide(), seen)
			}
		})
		AddReportEntry("met", seen, ReportEntryVisibilityFailureOrVerbose)
		for _, kind := range append(lo.Map(blockingReasons, func(r apis.Reason, _ int) string { return string(r) }),
			"held under the cap", "held under a budget", "kept for fresh marks", "started a group", "started despite an advisory blocker", "passed over",
			"started as ScaledDown", "started as Empty", "started as Drifted", "started as Underutilized", "started as Requested",
		) {
			Expect(seen[kind]).To(BeNumerically(">=", 3), "too few nodes were %s", kind)
		}
	})

	It("taking a node's blockers away frees it", func() {
		followed := map[apis.Reason]int{}
		Property(func(t *rapid.T, g Gomega) {
			for range 2 {
				original := randomWorld(t)
				for _, unit := range original.decide().Units {
					if n := unit.Members[0].Node; unit.Blocked() && !n.Leaving() && n.Pool != nil {
						expectFreed(g, original.clone(), n.Name(), followed)
					}
				}
			}
		})
		AddReportEntry("followed", followed, ReportEntryVisibilityFailureOrVerbose)
		Expect(lo.Keys(followed)).To(ContainElements(blockingReasons))
	})
})

func expectFreed(g Gomega, w *world, name string, followed map[apis.Reason]int) {
	var story []string
	for {
		d := w.decide()
		reports := reportsByName(d)
		r := reports[name]
		if len(keptBy(r)) == 0 {
			expectAgreement(g, d, map[string]int{})
			return
		}
		story = append(story, fmt.Sprint(lo.Map(keptBy(r), func(b decide.Blocker, _ int) string { return string(b.Reason) + ": " + b.Brief })))
		g.Expect(len(story)).To(BeNumerically("<=", mostRounds), "%s stays: %s", name, story)
		for _, b := range keptBy(r) {
			followed[b.Reason]++
		}
		// The controller keeps each rollout's turn from one decision to the next.
		w.observed.Turns = d.Turns
		w.follow(name, reports)
	}
}

func expectAgreement(g Gomega, d *decide.Decisions, seen map[string]int) {
	reports := reportsByName(d)
	startable := sets.New[*inventory.Node]()
	for _, method := range startingMethods {
		// Core gives no method a turn while a launch is outstanding.
		if method != decide.ByScaleDown && len(d.Unlaunched) > 0 {
			continue
		}
		nodes := pack.Nodes(d.Queue(decide.Chance{Method: method}).Starts()...)
		startable.Insert(nodes...)
		g.Expect(limitsBroken(d.Inventory, lo.SliceToMap(nodes, func(n *inventory.Node) (*inventory.Node, decide.Cause) { return n, method.Cause() }))).To(BeEmpty())
	}
	started := map[*inventory.Node]decide.Cause{}
	for _, r := range reports {
		if r.Step == decide.Start {
			started[r.Node] = underBudget(r.Cause)
		}
	}
	g.Expect(limitsBroken(d.Inventory, started)).To(BeEmpty())
	undecided := sets.New[*inventory.Node]()
	for _, unit := range d.Units {
		for _, m := range unit.Members {
			if unit.Undecided {
				undecided.Insert(m.Node)
			}
		}
	}
	for name, r := range reports {
		countKinds(r, seen)
		switch {
		case len(keptBy(r)) > 0 || r.Node.Leaving() || undecided.Has(r.Node):
			g.Expect(r.Step == decide.Start || startable.Has(r.Node)).To(BeFalse(), "%s starts though it is %s", name, r.Reason)
		case r.Step != decide.Start:
			seen["passed over"]++
			g.Expect(displaced(d, r, started)).To(BeTrue(), func() string {
				return fmt.Sprintf("nothing keeps %s, and nothing goes in its place\n%s", name, describeDecisions(d))
			})
		}
	}
}

func countKinds(r explain.Report, seen map[string]int) {
	for _, b := range keptBy(r) {
		if seen[string(b.Reason)]++; isForReservation(b) {
			seen[lo.Ternary(b.Reason == apis.ReasonBudgetExhausted, "held under a budget", "held under the cap")]++
		} else if isForMarks(b) {
			seen["kept for fresh marks"]++
		}
	}
	if r.Step == decide.Start {
		seen["started as "+string(r.Cause)]++
		seen["started a group"] += min(1, len(r.Node.GroupMembers())-1)
		seen["started despite an advisory blocker"] += min(1, len(r.Blockers))
	}
}

// displaced reports whether others start, and leave too little for the node of a limit that they share with it.
func displaced(d *decide.Decisions, r explain.Report, started map[*inventory.Node]decide.Cause) bool {
	inv, pool, size := d.Inventory, r.Node.Pool, len(r.Node.GroupMembers())
	inPool := lo.CountBy(lo.Keys(started), func(n *inventory.Node) bool { return n.Pool == pool })
	// Under a hold, the units that rank ahead of the group have a turn to themselves.
	held := func(pool string) bool {
		return slices.ContainsFunc(d.Reservations, func(h *decide.Reservation) bool { return h.Limit.Pool == pool })
	}
	if inv.Cap > 0 && len(started) > 0 && (usersOfCap(inv)+len(started)+size > inv.Cap || held("")) {
		return true
	}
	if inPool == 0 || r.Cause == decide.CauseScaledDown {
		return false
	}
	cause := underBudget(r.Cause)
	allowed, users := budgetOf(pool, cause)
	sharesTurn := cause == decide.CauseDrifted && pool.Keys.Rollout.Paced()
	hasFloor := cause != decide.CauseDrifted && (pool.Keys.MinNodes > 0 || len(pool.Keys.MinResources) > 0)
	sharesRate := pool.Keys.Brakes.Rate.Nodes > 0 && cause != decide.CauseEmpty
	return users.Len()+inPool+size > allowed || sharesRate || r.Node.ReplaceNow() || hasFloor || sharesTurn || held(pool.Name)
}

// underBudget gives the cause after which the budget is named.
func underBudget(cause decide.Cause) decide.Cause {
	return lo.Ternary(cause == decide.CauseRequested, decide.CauseDrifted, cause)
}

func usersOfCap(inv *inventory.Inventory) int {
	return lo.CountBy(inv.Nodes, func(n *inventory.Node) bool { return n.Leaving() && !n.Waiting() })
}

func budgetOf(pool *inventory.Pool, cause decide.Cause) (allowed int, users sets.Set[*inventory.Node]) {
	counted := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.Initialized })
	return pool.MustGetAllowedDisruptions(clocktesting.NewFakeClock(Now), len(counted), v1.DisruptionReason(cause)),
		sets.New(lo.Filter(counted, func(n *inventory.Node, _ int) bool { return n.Leaving() || !n.Ready })...)
}

// limitsBroken does its own sums, and uses nothing of the packages under test.
func limitsBroken(inv *inventory.Inventory, started map[*inventory.Node]decide.Cause) (broken []string) {
	if inv.Cap > 0 && len(started) > 0 && usersOfCap(inv)+len(started) > inv.Cap {
		broken = append(broken, "the cap")
	}
	for n, cause := range started {
		if n.Waiting() {
			broken = append(broken, "the jobs of "+n.Name())
		}
		if slices.ContainsFunc(inv.Pauses.Items, func(p *v1alpha1.DisruptionPause) bool { return p.Spec.NodePool == "" || p.Spec.NodePool == n.Pool.Name }) {
			broken = append(broken, "the pause of "+n.Name())
		}
		sameRack := func(other *inventory.Node) bool { return other.Claim.Labels[RackLabel] == n.Claim.Labels[RackLabel] }
		staysBehind := func(other *inventory.Node) bool { return sameRack(other) && !other.Deleting && started[other] != cause }
		if n.Pool.Keys.GroupLabel != "" && n.Claim.Labels[RackLabel] != "" && slices.ContainsFunc(n.Pool.Nodes, staysBehind) {
			broken = append(broken, "the group of "+n.Name())
		}
	}
	for _, pool := range inv.Pools {
		broken = append(broken, poolLimitsBroken(pool, started)...)
	}
	return broken
}

func poolLimitsBroken(pool *inventory.Pool, started map[*inventory.Node]decide.Cause) (broken []string) {
	going := func(causes ...decide.Cause) []*inventory.Node {
		return lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return slices.Contains(causes, started[n]) })
	}
	if gone := len(going(decide.CauseScaledDown)); gone > 0 && int64(len(pool.Active)-gone) < *pool.Spec.Replicas {
		broken = append(broken, "the replicas of "+pool.Name)
	}
	// One unit with "now" passes turns, windows, the rate and a budget of 0.
	hurried, drifting := lo.FilterReject(going(decide.CauseDrifted), func(n *inventory.Node, _ int) bool {
		return slices.ContainsFunc(n.GroupMembers(), func(m *inventory.Node) bool { return m.Claim.Annotations[apis.ReplaceAnnotationKey] == apis.ReplaceNow })
	})
	if len(hurried) > 0 && len(hurried) > len(hurried[0].GroupMembers()) {
		broken = append(broken, "one at a time in "+pool.Name)
	}
	broken = append(broken, brakesBroken(pool, drifting, going(decide.CauseUnderutilized))...)
	zones := lo.UniqMap(drifting, func(n *inventory.Node, _ int) string { return n.Claim.Labels[corev1.LabelTopologyZone] })
	if pool.Keys.Rollout.DomainLabel != "" && len(zones) > 1 {
		broken = append(broken, "the turns of "+pool.Name)
	}
	// A budget counts what the methods with earlier turns have taken.
	turns := []decide.Cause{decide.CauseEmpty, decide.CauseDrifted, decide.CauseUnderutilized}
	for i, cause := range turns {
		allowed, users := budgetOf(pool, cause)
		if bound := lo.Ternary(cause == decide.CauseDrifted && allowed == 0, drifting, going(cause)); len(bound) > 0 && users.Insert(going(turns[:i+1]...)...).Len() > allowed {
			broken = append(broken, fmt.Sprintf("the %s budget of %s", cause, pool.Name))
		}
	}
	serving := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return n.Initialized && n.Ready && !n.Cordoned })
	left := lo.Without(serving, going(decide.CauseEmpty, decide.CauseUnderutilized)...)
	cpus, floor := lo.SumBy(left, func(n *inventory.Node) int64 { return n.Claim.Status.Capacity.Cpu().Value() }), pool.Keys.MinResources[corev1.ResourceCPU]
	if len(left) < len(serving) && (len(left) < pool.Keys.MinNodes || cpus < floor.Value()) {
		broken = append(broken, "a floor of "+pool.Name)
	}
	return broken
}

// brakesBroken relies on every window of a random cluster being shut.
func brakesBroken(pool *inventory.Pool, drifting, consolidating []*inventory.Node) (broken []string) {
	for key, going := range map[string][]*inventory.Node{apis.RolloutWindowAnnotationKey: drifting, apis.ConsolidationWindowAnnotationKey: consolidating} {
		if pool.Annotations[key] != "" && len(going) > 0 {
			broken = append(broken, "the "+key+" of "+pool.Name)
		}
	}
	if rate := pool.Annotations[apis.MaxRemovalRateAnnotationKey]; rate != "" {
		allowed, _ := strconv.Atoi(strings.TrimSuffix(rate, "/1h"))
		if lo.CountBy(slices.Concat(drifting, consolidating), func(n *inventory.Node) bool { return len(n.Movable) > 0 }) > allowed {
			broken = append(broken, "the rate of "+pool.Name)
		}
	}
	return broken
}

func describeDecisions(d *decide.Decisions) string {
	lines := []string{fmt.Sprint("cap ", d.Inventory.Cap)}
	for _, h := range d.Reservations {
		lines = append(lines, fmt.Sprintf("hold on %q for %s", h.Limit.Pool, namesOfNodes(h.Group)))
	}
	for _, r := range explain.Reports(d) {
		lines = append(lines, fmt.Sprintf("%s: %s, %s, %s", r.Node.Name(), r.Cause, r.Step, r.BlockerReasons()))
	}
	return strings.Join(lines, "\n")
}
