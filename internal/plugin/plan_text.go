package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

var actionWords = map[action]string{actionRemove: "remove", actionDrain: "drain, remove", actionWait: "close and wait"}

func (f *forecast) text(p *page) {
	if len(f.Remove) == 0 {
		p.line("NodePool %s would give up no node at --replicas=%d.", f.NodePool, f.Replicas.After)
	} else {
		f.table(p)
	}
	p.notes(f.Notes, maxListed)
	p.warnings(f.Warnings)
}

func (f *forecast) table(p *page) {
	rows := [][]string{{"#", "NODE", "ZONE", "ACTION", "WHY", "PODS"}}
	for i, r := range f.Remove {
		rows = append(rows, []string{strconv.Itoa(i + 1), r.name(), cmp.Or(r.Zone, none), actionWords[r.Action], r.Why, r.pods(f.now)})
	}
	p.table(rows)
	if len(f.Zones.Before) > 0 {
		p.line("Zones: %s → %s", zones(f.Zones.Before), zones(f.Zones.After))
	}
}

func (r removal) pods(now time.Time) string {
	var facts []string
	if len(r.WaitsFor) > 0 {
		facts = append(facts, fmt.Sprintf("%s, running %s%s", r.WaitsFor[0].path(), age(r.WaitsFor[0].Since, now), words.More(len(r.WaitsFor)-1)))
	}
	if len(r.Evicts) > 0 {
		facts = append(facts, fmt.Sprintf("evicts %s%s", r.Evicts[0].path(), words.More(len(r.Evicts)-1)))
	}
	return cmp.Or(strings.Join(facts, "; then "), none)
}

func zones(nodes map[string]int) string {
	return strings.Join(lo.Map(slices.Sorted(maps.Keys(nodes)), func(zone string, _ int) string { return fmt.Sprintf("%s=%d", zone, nodes[zone]) }), " ")
}
