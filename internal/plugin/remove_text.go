package plugin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// outcome is the result of remove and of scale.
type outcome struct {
	NodePool string        `json:"nodePool"`
	DryRun   bool          `json:"dryRun"`
	Replicas change[int64] `json:"replicas"`
	Remove   []removal     `json:"remove"`
	Underway []machine     `json:"underway"`
	NotFound []string      `json:"notFound"`
	Warnings []string      `json:"warnings"`

	now time.Time
	// previewed means that the operator has just seen the nodes, in the question.
	previewed bool
	// plan is set where the order has chosen the nodes, and says why.
	plan *forecast
}

func newOutcome(now time.Time) *outcome {
	return &outcome{Remove: []removal{}, Underway: []machine{}, NotFound: []string{}, Warnings: []string{}, now: now}
}

func (o *outcome) text(p *page) {
	if !o.previewed {
		preview{o}.text(p)
	}
	if o.Replicas.Before == o.Replicas.After {
		p.line("Nothing was changed.")
		return
	}
	p.line("NodePool %s %s from %d to %d replicas%s.", o.NodePool,
		lo.Ternary(o.DryRun, "would be scaled", "scaled"), o.Replicas.Before, o.Replicas.After, lo.Ternary(o.DryRun, " (dry run)", ""))
}

// preview is an outcome before it has been agreed to.
type preview struct{ *outcome }

func (o preview) text(p *page) {
	if o.plan != nil {
		o.plan.table(p)
		p.notes(o.plan.Notes, maxListed)
	} else if len(o.Remove) > 0 {
		rows := [][]string{{"NODE", "ZONE", "ACTION", "PODS"}}
		for _, r := range o.Remove {
			rows = append(rows, []string{r.name(), cmp.Or(r.Zone, none), actionWords[r.Action], r.pods(o.now)})
		}
		p.table(rows)
	}
	for _, m := range o.Underway {
		p.line("Node %s is already on its way out.", m.name())
	}
	for _, name := range o.NotFound {
		p.line("Node %s does not exist.", name)
	}
	p.warnings(o.Warnings)
}

func (o preview) question() string {
	return fmt.Sprintf("Remove %s and scale NodePool %s from %d to %d?", words.Count(len(o.Remove), "node"), o.NodePool, o.Replicas.Before, o.Replicas.After)
}
