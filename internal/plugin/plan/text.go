package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// ActionWords gives each action as a table shows it.
var ActionWords = map[Action]string{actionRemove: "remove", actionDrain: "drain, remove", actionWait: "close and wait"}

// Text implements print.Result.
func (f *Forecast) Text(p *print.Page) {
	if len(f.Remove) == 0 {
		p.Line("NodePool %s would give up no node at --replicas=%d.", f.NodePool, f.Replicas.After)
	} else {
		f.Table(p)
	}
	p.Notes(f.Notes, print.MaxListed)
	p.Warnings(f.Warnings)
}

// Table prints the nodes that go, and the zones before and after.
func (f *Forecast) Table(p *print.Page) {
	rows := [][]string{{"#", "NODE", "ZONE", "ACTION", "WHY", "PODS"}}
	for i, r := range f.Remove {
		rows = append(rows, []string{strconv.Itoa(i + 1), r.DisplayName(), cmp.Or(r.Zone, print.None), ActionWords[r.Action], r.Why, r.Pods(f.now)})
	}
	p.Table(rows)
	if len(f.Zones.Before) > 0 {
		p.Line("Zones: %s → %s", zones(f.Zones.Before), zones(f.Zones.After))
	}
}

// Pods says in a table's cell which pods the removal waits for and evicts.
func (r Removal) Pods(now time.Time) string {
	var facts []string
	if len(r.WaitsFor) > 0 {
		facts = append(facts, fmt.Sprintf("%s, running %s%s", r.WaitsFor[0].Path(), print.Age(r.WaitsFor[0].Since, now), words.More(len(r.WaitsFor)-1)))
	}
	if len(r.Evicts) > 0 {
		facts = append(facts, fmt.Sprintf("evicts %s%s", r.Evicts[0].Path(), words.More(len(r.Evicts)-1)))
	}
	return cmp.Or(strings.Join(facts, "; then "), print.None)
}

func zones(nodes map[string]int) string {
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(nodes)), func(zone string, _ int) string { return fmt.Sprintf("%s=%d", zone, nodes[zone]) }), " ")
}
