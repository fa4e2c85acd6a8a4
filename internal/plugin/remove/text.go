package remove

import (
	"cmp"
	"fmt"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// outcome is the result of remove and of scale.
type outcome struct {
	NodePool string             `json:"nodePool"`
	DryRun   bool               `json:"dryRun"`
	Replicas plan.Change[int64] `json:"replicas"`
	Remove   []plan.Removal     `json:"remove"`
	Underway []print.Machine    `json:"underway"`
	NotFound []string           `json:"notFound"`
	Warnings []string           `json:"warnings"`

	now time.Time
	// previewed means that the operator has just seen the nodes, in the question.
	previewed bool
	// plan is set where the order has chosen the nodes, and says why.
	plan *plan.Forecast
}

func newOutcome(s *cluster.Snapshot) *outcome {
	return &outcome{Remove: []plan.Removal{}, Underway: []print.Machine{}, NotFound: []string{}, Warnings: s.Warnings, now: s.Now}
}

func (o *outcome) Text(p *print.Page) {
	if !o.previewed {
		preview{o}.Text(p)
	}
	if o.Replicas.Before == o.Replicas.After {
		p.Line("Nothing was changed.")
		return
	}
	p.Line("NodePool %s %s from %d to %d replicas%s.", o.NodePool,
		lo.Ternary(o.DryRun, "would be scaled", "scaled"), o.Replicas.Before, o.Replicas.After, lo.Ternary(o.DryRun, " (dry run)", ""))
}

// preview is an outcome before it has been agreed to.
type preview struct{ *outcome }

func (o preview) Text(p *print.Page) {
	if o.plan != nil {
		o.plan.Table(p)
		p.Notes(o.plan.Notes, print.MaxListed)
	} else if len(o.Remove) > 0 {
		rows := [][]string{{"NODE", "ZONE", "ACTION", "PODS"}}
		for _, r := range o.Remove {
			rows = append(rows, []string{r.DisplayName(), cmp.Or(r.Zone, print.None), plan.ActionWords[r.Action], r.Pods(o.now)})
		}
		p.Table(rows)
	}
	for _, m := range o.Underway {
		p.Line("Node %s is already on its way out.", m.DisplayName())
	}
	for _, name := range o.NotFound {
		p.Line("Node %s does not exist.", name)
	}
	p.Warnings(o.Warnings)
}

func (o preview) question() string {
	return fmt.Sprintf("Remove %s and scale NodePool %s from %d to %d?", words.Count(len(o.Remove), "node"), o.NodePool, o.Replicas.Before, o.Replicas.After)
}
