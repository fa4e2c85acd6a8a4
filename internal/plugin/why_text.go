package plugin

import (
	"cmp"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/blockers"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// These keep the text readable; JSON has everything.
const (
	maxDetailRunes = 80
	maxTableNotes  = 5
	maxListed      = 20
)

func (a *answer) text(p *page) {
	shown := maxTableNotes
	if a.inFull {
		shown = maxListed
		a.oneNode(p, a.Nodes[0])
		if len(a.Notes)+len(a.Warnings) > 0 {
			p.line("")
		}
	} else {
		a.overview(p)
	}
	for _, n := range lo.Slice(a.Notes, 0, shown) {
		p.line("Note: on %s, %s.", n.Object, n.Message)
	}
	if rest := len(a.Notes) - shown; rest > 0 {
		p.line("%s (-o yaml).", words.Count(rest, "more note"))
	}
	p.warnings(a.Warnings)
}

func (a *answer) overview(p *page) {
	other := "other node"
	switch {
	case len(a.Nodes) > 0:
		rows := [][]string{{"NODE", "POOL", "FOR", "REASON", "DETAIL"}}
		for _, v := range a.Nodes {
			rows = append(rows, []string{v.name(), cmp.Or(v.NodePool, none), age(v.Since, a.now), string(v.Reason), v.detail()})
		}
		p.table(rows)
	case a.Omitted == omitted{}:
		p.line("No nodes found.")
	default:
		other = "node"
		p.line("No node is held.")
	}
	summarize := func(nodes int, state string) {
		if nodes > 0 {
			p.line("%s %s %s (--all).", words.Count(nodes, other), lo.Ternary(nodes == 1, "is", "are"), state)
		}
	}
	summarize(a.Omitted.Needed, "needed")
	summarize(a.Omitted.Unblocked, "eligible, leaving or not evaluated")
	summarize(a.Omitted.Unmanaged, "in no NodePool")
}

// detail is the first blocker in brief, and the other reasons that would still hold the node without it.
func (v verdict) detail() string {
	if len(v.Blockers) == 0 {
		return lo.Ellipsis(v.Message, maxDetailRunes)
	}
	detail := lo.Ellipsis(v.Blockers[0].brief, maxDetailRunes)
	others := lo.Uniq(lo.FilterMap(v.Blockers, func(b blocker, _ int) (string, bool) {
		return string(b.Reason), b.Reason != v.Reason && !blockers.KindOf(b.Reason).Needed
	}))
	if len(others) > 0 {
		detail += "; also " + strings.Join(others, ", ")
	}
	return detail
}

func (a *answer) oneNode(p *page, v verdict) {
	reason := string(v.Reason)
	if !v.Since.IsZero() {
		reason += ", for " + age(v.Since, a.now)
	}
	p.table([][]string{
		{"Node:", cmp.Or(v.Node, none)}, {"NodeClaim:", cmp.Or(v.NodeClaim, none)}, {"NodePool:", cmp.Or(v.NodePool, none)}, {"Reason:", reason},
	})
	if len(v.Blockers) == 0 {
		p.line("")
		p.line("%s", v.Message)
	}
	for _, b := range v.Blockers {
		p.line("")
		p.line("%s", b.Reason)
		p.line("  %s", b.Message)
		if len(b.Objects) > 0 {
			rows := [][]string{{"  OBJECT", "OWNER", "AGE"}}
			for _, o := range lo.Slice(b.Objects, 0, maxListed) {
				rows = append(rows, []string{"  " + o.String(), o.owner(), age(o.Since, a.now)})
			}
			p.table(rows)
		}
		if rest := len(b.Objects) - maxListed; rest > 0 {
			p.line("  %s (-o yaml).", words.Count(rest, "more object"))
		}
		if !b.Until.IsZero() {
			p.line("  Until: %s", deadline(b.Until, a.now))
		}
		p.line("  Way out: %s", b.WayOut)
	}
	if v.ControllerMessage != "" {
		p.line("")
		p.line("The controller last said: %s", v.ControllerMessage)
	}
}

func (d described) owner() string {
	if d.Owner == nil {
		return none
	}
	return d.Owner.Kind + "/" + d.Owner.Name
}
