package plugin

import (
	"cmp"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// These keep the text readable; JSON has everything.
const (
	maxDetailRunes = 160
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
	p.notes(a.Notes, shown)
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
	summarize(a.Omitted.Unblocked, "not evaluated")
	summarize(a.Omitted.Unmanaged, "in no NodePool")
}

// detail is the node's state, the first blocker in brief, and the other reasons that would still hold the node without it.
func (v verdict) detail() string {
	parts := lo.Compact([]string{strings.Join(lo.Compact([]string{
		v.causeWords, lo.Ternary(v.Draining, "draining", ""), lo.Ternary(v.NotReady, "NotReady", ""),
	}), ", ")})
	if len(v.Blockers) == 0 {
		return strings.Join(append(parts, lo.Ellipsis(v.remark, maxDetailRunes)), "; ")
	}
	parts = append(parts, lo.Ellipsis(v.Blockers[0].brief, maxDetailRunes))
	others := lo.Uniq(lo.FilterMap(v.Blockers, func(b blocker, _ int) (string, bool) { return string(b.Reason), b.Reason != v.Reason && !b.routine }))
	if len(others) > 0 {
		parts = append(parts, "also "+strings.Join(others, ", "))
	}
	return strings.Join(parts, "; ")
}

func (a *answer) oneNode(p *page, v verdict) {
	reason := string(v.Reason)
	if !v.Since.IsZero() {
		reason += ", for " + age(v.Since, a.now)
	}
	head := [][]string{
		{"Node:", cmp.Or(v.Node, none)}, {"NodeClaim:", cmp.Or(v.NodeClaim, none)}, {"NodePool:", cmp.Or(v.NodePool, none)}, {"Reason:", reason},
		{"State:", strings.TrimSpace(lo.Ternary(v.Cause == decide.CauseNone, "Not wanted gone. ", "") + v.situation)},
	}
	if !v.ReplaceAt.IsZero() {
		head = append(head, []string{"Due by age:", deadline(v.ReplaceAt, a.now)})
	}
	if !v.ExpiresAt.IsZero() {
		head = append(head, []string{"Expires:", deadline(v.ExpiresAt, a.now)})
	}
	p.table(head)
	if len(v.Blockers) == 0 {
		p.line("")
		p.line("%s", v.remark)
	}
	for _, b := range v.Blockers {
		p.line("")
		p.line("%s%s", b.Reason, lo.Ternary(b.Since.IsZero(), "", ", for "+age(b.Since, a.now)))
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
		if b.WayOut != "" {
			p.line("  Way out: %s", b.WayOut)
		}
	}
	if len(a.takeBack) > 0 {
		p.line("")
		p.takeBack(a.takeBack)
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
