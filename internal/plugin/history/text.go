package history

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Text implements print.Result.
func (h *History) Text(p *print.Page) {
	if len(h.Removals) == 0 {
		p.Line("No removal is recorded.")
	} else {
		table(p, h.Removals, h.now)
		p.Line("")
		rows := [][]string{{"CAUSE", "NODES REMOVED", "PODS EVICTED", "GIVEN UP", "UNDER WAY"}}
		for _, t := range h.Totals {
			rows = append(rows, []string{cell(string(t.Cause)), strconv.Itoa(t.Nodes), strconv.Itoa(t.Pods), strconv.Itoa(t.GivenUp), strconv.Itoa(t.Underway)})
		}
		p.Table(rows)
	}
	p.Warnings(h.Warnings)
}

func table(p *print.Page, removals []Removal, now time.Time) {
	rows := [][]string{{"AGO", "POOL", "NODES", "CAUSE", "OUTCOME", "PODS", "DETAIL"}}
	for _, r := range removals {
		rows = append(rows, []string{
			print.Age(r.at(), now), cell(r.NodePool), cell(r.Nodes[0].DisplayName()) + words.More(len(r.Nodes)-1),
			cell(string(r.Cause)), cell(string(r.Phase)), r.podsCell(), cell(r.detail()),
		})
	}
	p.Table(rows)
}

// cell bounds a record's text, since one long value would widen its column in every row.
func cell(text string) string { return cmp.Or(lo.Ellipsis(text, print.MaxDetailRunes), print.None) }

func (r Removal) podsCell() string {
	waited := lo.CountBy(r.Pods, func(pod v1alpha1.Pod) bool { return pod.WaitedFor })
	var facts []string
	for _, fact := range []struct {
		count int
		words string
	}{{r.evicted(), "evicted"}, {waited, "waited for"}, {r.MorePods, "more"}} {
		if fact.count > 0 {
			facts = append(facts, fmt.Sprintf("%d %s", fact.count, fact.words))
		}
	}
	return cell(strings.Join(facts, ", "))
}

func (r Removal) detail() string {
	facts := []string{r.DriftReason, cmp.Or(r.Message, r.Why)}
	if r.RequestedBy != "" {
		facts = append(facts, "by "+r.RequestedBy)
	}
	return strings.Join(lo.Compact(facts), "; ")
}

// After implements cli.Growing. A watch shows the removals that are new or have moved on, and any new warning.
func (h *History) After(earlier print.Result) print.Result {
	before := earlier.(*History)
	phases := lo.SliceToMap(before.Removals, func(r Removal) (string, v1alpha1.Phase) { return r.Name, r.Phase })
	n := news{
		removals: lo.Filter(h.Removals, func(r Removal, _ int) bool { return phases[r.Name] != r.Phase }),
		warnings: lo.Without(h.Warnings, before.Warnings...), now: h.now,
	}
	if len(n.removals)+len(n.warnings) == 0 {
		return nil
	}
	return n
}

type news struct {
	removals []Removal
	warnings []string
	now      time.Time
}

func (n news) Text(p *print.Page) {
	if len(n.removals) > 0 {
		table(p, n.removals, n.now)
	}
	p.Warnings(n.warnings)
}

// Describe prints the removal in full.
func (r Removal) Describe(p *print.Page, now time.Time) {
	moment := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return fmt.Sprintf("%s (%s ago)", words.Time(t), print.Age(t, now))
	}
	p.Table(lo.Filter([][]string{
		{"Removal:", r.Name}, {"NodePool:", r.NodePool}, {"Cause:", strings.Join(lo.Compact([]string{string(r.Cause), r.DriftReason}), ", ")},
		{"Why:", r.Why}, {"Asked by:", r.RequestedBy}, {"Outcome:", strings.Join(lo.Compact([]string{string(r.Phase), r.Message}), ": ")},
		{"Began:", moment(r.StartedAt)}, {"Committed:", moment(r.CommittedAt)}, {"Ended:", moment(r.FinishedAt)},
		{"Replaced by:", words.Some(r.Replacements, print.MaxListed)},
	}, func(row []string, _ int) bool { return row[1] != "" }))

	p.Line("")
	rows := [][]string{{"NODE", "NODECLAIM", "ZONE", "TYPE", "CAPACITY", "PER HOUR"}}
	for _, n := range lo.Slice(r.Nodes, 0, print.MaxListed) {
		price := print.None
		if n.PricePerHour != nil {
			price = fmt.Sprintf("%.4f", *n.PricePerHour)
		}
		rows = append(rows, []string{cell(n.Node), cell(n.NodeClaim), cell(n.Zone), cell(n.InstanceType), cell(n.CapacityType), price})
	}
	p.Table(rows)
	if rest := len(r.Nodes) - print.MaxListed; rest > 0 {
		p.Line("%s (-o yaml).", words.Count(rest, "more node"))
	}
	r.describePods(p)
}

func (r Removal) describePods(p *print.Page) {
	if len(r.Pods) == 0 {
		return
	}
	p.Line("")
	rows := [][]string{{"POD", "OWNER", "NODE", "WAS"}}
	for _, pod := range lo.Slice(r.Pods, 0, print.MaxListed) {
		rows = append(rows, []string{cell(pod.Namespace + "/" + pod.Name), cell(pod.Owner), cell(pod.Node), Fate(pod)})
	}
	p.Table(rows)
	if rest := len(r.Pods) - print.MaxListed; rest > 0 {
		p.Line("%s (-o yaml).", words.Count(rest, "more pod"))
	}
	if r.MorePods > 0 {
		p.Line("The record had no room for %s.", words.Count(r.MorePods, "more pod"))
	}
}

// Fate says what a removal did with a pod.
func Fate(pod v1alpha1.Pod) string {
	switch {
	case pod.WaitedFor && pod.Evicted:
		return "waited for, then evicted"
	case pod.WaitedFor:
		return "waited for"
	case pod.Evicted:
		return "evicted"
	}
	return "not evicted"
}
