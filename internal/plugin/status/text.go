package status

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// Text implements print.Result.
func (c *Status) Text(p *print.Page) {
	for _, pause := range c.Pauses {
		p.Line("PAUSED: %s", pause.Message)
	}
	head := [][]string{{"Controller:", strings.TrimSpace(c.Controller.Words() + " " + c.Version)}}
	if c.Controller == cluster.CompanionController || c.Controller == cluster.ExtensionController {
		running := "yes"
		if !c.SilentSince.IsZero() {
			running = fmt.Sprintf("no, silent since %s (%s ago)", words.Time(c.SilentSince), print.Age(c.SilentSince, c.now))
		}
		head = append(head, []string{"Running:", running})
		head = append(head, []string{"Settings:", cmp.Or(strings.Join(c.Settings, " "), "the defaults")})
	}
	p.Table(head)
	p.Line("")
	if len(c.Pools) == 0 {
		p.Line("No NodePools found.")
	} else {
		rows := [][]string{{"POOL", "NODES", "WANTED GONE", "CLOSED", "DRAINING", "HELD", "ROLLOUT", "BUDGET USED", "NEXT WINDOW"}}
		p.Table(append(rows, lo.Map(c.Pools, func(pool poolStatus, _ int) []string { return pool.cells() })...))
	}
	for _, pool := range c.Pools {
		if pool.Controller != c.Controller {
			p.Line("NodePool %s is of another provider, which is %s.", pool.Name, pool.Controller.Words())
		}
		p.Warnings(pool.Warnings)
	}
	p.Warnings(c.Warnings)
}

func (s poolStatus) cells() []string {
	nodes, window := strconv.Itoa(s.Nodes), print.None
	if s.Replicas != nil {
		nodes = fmt.Sprintf("%d/%d", s.Nodes, *s.Replicas)
	}
	if !s.NextWindow.IsZero() {
		window = print.Deadline(s.NextWindow, s.now)
	}
	if !s.NextWindowLocal.IsZero() {
		window += ", " + words.LocalTime(s.NextWindowLocal)
	}
	return []string{
		s.Name, nodes, strconv.Itoa(s.WantedGone), strconv.Itoa(s.Closed), strconv.Itoa(s.Draining), strconv.Itoa(s.Held), s.Rollout.cell(), budgetCell(s.Budgets), window,
	}
}

func (r *rolloutProgress) cell() string {
	if r == nil {
		return print.None
	}
	return strings.Join(lo.Compact([]string{
		fmt.Sprintf("%d new, %d left", r.UpToDate, r.Left), lo.Ternary(r.Underway > 0, fmt.Sprintf("%d under way", r.Underway), ""),
		lo.Ternary(r.Turn != "", "in "+r.Turn, ""), lo.Ternary(r.PausedUntil.IsZero(), "", "paused until "+words.Time(r.PausedUntil)),
		lo.Ternary(r.AwaitingRecoverySince.IsZero(), "", "awaiting recovery"),
	}), ", ")
}

// budgetCell gives the last reason's budget, and names those that differ from it.
func budgetCell(budgets []budgetStatus) string {
	usual := budgets[len(budgets)-1].fraction()
	return strings.Join(append([]string{usual}, lo.FilterMap(budgets, func(b budgetStatus, _ int) (string, bool) {
		return fmt.Sprintf("%s %s", b.Reason, b.fraction()), b.fraction() != usual
	})...), ", ")
}

func (b budgetStatus) fraction() string {
	if b.Allowed == nil {
		return fmt.Sprintf("%d/any", b.Used)
	}
	return fmt.Sprintf("%d/%d", b.Used, *b.Allowed)
}
