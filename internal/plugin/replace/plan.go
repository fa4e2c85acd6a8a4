package replace

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// replacePlan is what replace would do on one snapshot.
type replacePlan struct {
	// going are the chosen nodes and the other members of their groups, and requests says how each comes to be there.
	going    []*inventory.Node
	requests map[*inventory.Node]requestState
	// fresh are those to give the key that value.
	fresh []*inventory.Node
	value string
	// absence is set where the Leases showed that the extension did not run one of their pools.
	absence error
	outcome *replaceOutcome
}

func planReplacement(s *cluster.Snapshot, chosen choice, now bool) (*replacePlan, error) {
	plan := &replacePlan{value: lo.Ternary(now, apis.ReplaceNow, "true"), requests: map[*inventory.Node]requestState{}, outcome: &replaceOutcome{
		Nodes: []replacement{}, NotFound: append([]string{}, chosen.notFound...), Notes: []print.Note{}, Warnings: append([]string{}, chosen.warnings...),
	}}
	for _, n := range chosen.nodes {
		if n.Deleting || n.Committed {
			plan.add(n, requestNotNeeded)
			continue
		}
		p, _, err := s.Pool(n.Pool.Name)
		if err := cmp.Or(err, checkReplaceable(p, n)); err != nil {
			return nil, err
		}
		plan.absence = cmp.Or(plan.absence, s.Absence(n.Pool.NodePool))
		if hasRequest(n) && (!now || n.ReplaceNow()) {
			plan.add(n, requestExisting)
		} else {
			// The key also goes on a node that is being disrupted or has drifted, since either can come to nothing.
			plan.add(n, requestNew)
			plan.fresh = append(plan.fresh, n)
		}
	}
	for _, n := range lo.UniqBy(chosen.nodes, func(n *inventory.Node) *inventory.Group { return n.Group }) {
		for _, member := range n.GroupMembers() {
			plan.add(member, requestByGroup)
		}
	}
	return plan, nil
}

func hasRequest(n *inventory.Node) bool {
	return print.HasRequest(n.Claim) || n.Node != nil && print.HasRequest(n.Node)
}

func (plan *replacePlan) add(n *inventory.Node, state requestState) {
	if !lo.HasKey(plan.requests, n) {
		plan.going, plan.requests[n] = append(plan.going, n), state
	}
}

// checkReplaceable refuses where the key would have no effect. Whatever only makes the node wait is for Decide to say.
func checkReplaceable(p cluster.Provider, n *inventory.Node) error {
	switch {
	case p.Controller.Companion() != nil:
		return exit.Refuse("NodePool %s is run by stock Karpenter with the companion, and replace needs the extension; nothing was changed", n.Pool.Name)
	case !n.Pool.DeletionTimestamp.IsZero():
		return exit.Refuse("NodePool %s is being deleted, and all its nodes go with it", n.Pool.Name)
	case !inventory.BelongsTo(n.Claim, n.Pool.NodePool):
		return exit.Refuse("node %s is left of an earlier NodePool %s, and goes with that", n.Name(), n.Pool.Name)
	case p.Keys.TemplateAsksToReplace(n.Pool.NodePool):
		return exit.Refuse("NodePool %s has %s in spec.template.metadata.annotations, so the key is ignored on all its nodes; "+
			"take it out of the template, which makes them all drift", n.Pool.Name, apis.ReplaceAnnotationKey)
	case !n.Launched:
		return exit.Refuse("NodeClaim %s has not launched, so there is no machine to replace; wait, or use kubectl delete nodeclaim %[1]s", n.Claim.Name)
	}
	return nil
}

// foresee fills in what the controller would decide, given the snapshot that has the keys.
func (plan *replacePlan) foresee(then *cluster.Snapshot) {
	o := plan.outcome
	before := lo.KeyBy(plan.going, func(n *inventory.Node) string { return n.Claim.Name })
	var after []*inventory.Node
	for _, p := range then.Providers {
		for _, report := range explain.Reports(p.Decide()) {
			n := before[report.Node.Claim.Name]
			if n == nil {
				continue
			}
			// On any other node, the stored blockers are about consolidation and would not hold a replacement.
			if n.DriftedWithGroup() || n.Leaving() {
				report = cluster.WithStored(report)
			}
			after = append(after, report.Node)
			o.Nodes = append(o.Nodes, replacement{Verdict: print.ManagedVerdict(report), Group: lo.FromPtr(n.Group).Name, Request: plan.requests[n], Action: progressOf(report)})
			o.Notes = append(o.Notes, lo.Map(explain.Notes(p.Inventory, report.Node), func(found explain.Note, _ int) print.Note { return print.NoteOf(found) })...)
		}
	}
	slices.SortFunc(o.Nodes, func(x, y replacement) int { return print.CompareVerdicts(x.Verdict, y.Verdict) })
	o.Notes, o.TakeBack = lo.Uniq(o.Notes), print.TakeBackCommands(after)
	o.Warnings = append(o.Warnings, then.Warnings...)
	for _, pool := range lo.Uniq(lo.Map(o.Nodes, func(r replacement, _ int) string { return r.NodePool })) {
		o.Warnings = append(o.Warnings, fencing.Warnings(then, pool)...)
	}
}

func progressOf(report explain.Report) progress {
	switch {
	case report.Step == decide.Prepare || report.Step == decide.Finish:
		return progressUnderway
	case report.Step == decide.Close:
		return progressClose
	case slices.ContainsFunc(report.Blockers, func(b decide.Blocker) bool { return !b.Advisory }):
		return progressWait
	case report.Step == decide.Start:
		return progressStart
	default:
		return progressQueue
	}
}
