package replace

import (
	"cmp"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// replaceOutcome is the result of replace.
type replaceOutcome struct {
	DryRun   bool          `json:"dryRun"`
	Nodes    []replacement `json:"nodes"`
	NotFound []string      `json:"notFound"`
	TakeBack []string      `json:"takeBack"`
	Notes    []print.Note  `json:"notes"`
	Warnings []string      `json:"warnings"`

	// previewed means that the operator has just seen the nodes, in the question.
	previewed bool
}

// replacement is what why would say of a node once the request has been made.
type replacement struct {
	print.Verdict
	Group   string       `json:"group,omitempty"`
	Request requestState `json:"request"`
	Action  progress     `json:"action"`
}

// requestState says how a node comes to be replaced.
type requestState string

const (
	requestNew      requestState = "New"
	requestExisting requestState = "Existing"
	requestByGroup  requestState = "ByGroup"
	// requestNotNeeded is for a node whose removal can no longer be called off.
	requestNotNeeded requestState = "NotNeeded"
)

// progress says what becomes of a node next.
type progress string

const (
	progressStart progress = "Start"
	// progressQueue is for a node that nothing holds yet, but that does not fit the limits beside those that start.
	progressQueue    progress = "Queue"
	progressWait     progress = "Wait"
	progressClose    progress = "CloseAndWait"
	progressUnderway progress = "Underway"
)

var progressWords = map[progress]string{
	progressStart: "start", progressQueue: "queue", progressWait: "wait", progressClose: "close and wait", progressUnderway: "under way",
}

func (o *replaceOutcome) count(state requestState) int {
	return lo.CountBy(o.Nodes, func(r replacement) bool { return r.Request == state })
}

// staying counts the nodes whose removal has not passed the point of no return.
func (o *replaceOutcome) staying() int { return len(o.Nodes) - o.count(requestNotNeeded) }

func (o *replaceOutcome) Text(p *print.Page) {
	if !o.previewed {
		replacePreview{o}.Text(p)
	}
	fresh := words.Count(o.count(requestNew), "node")
	switch {
	case o.count(requestNew) == 0:
		p.Line("Nothing was changed.")
	case o.DryRun:
		p.Line("Would request the replacement of %s (dry run).", fresh)
	default:
		p.Line("Requested the replacement of %s.", fresh)
	}
	if !o.DryRun {
		p.TakeBack(o.TakeBack)
	}
}

// replacePreview is an outcome before it has been agreed to.
type replacePreview struct{ *replaceOutcome }

func (o replacePreview) Text(p *print.Page) {
	if len(o.Nodes) > 0 {
		rows := [][]string{{"NODE", "POOL", "ACTION", "HELD BY", "DETAIL"}}
		for _, r := range o.Nodes {
			rows = append(rows, []string{r.DisplayName(), r.NodePool, progressWords[r.Action], lo.Ternary(len(r.Blockers) == 0, print.None, string(r.Reason)), r.summary()})
		}
		p.Table(rows)
	}
	along := lo.Filter(o.Nodes, func(r replacement, _ int) bool { return r.Request == requestByGroup })
	for _, members := range lo.PartitionBy(along, func(r replacement) [2]string { return [2]string{r.NodePool, r.Group} }) {
		names := lo.Map(members, func(r replacement, _ int) string { return r.DisplayName() })
		p.Line("Group %s goes only as a whole, so this also replaces %s.", members[0].Group, words.Some(names, print.MaxListed))
	}
	for _, name := range o.NotFound {
		p.Line("Node %s does not exist.", name)
	}
	blockers := lo.FlatMap(o.Nodes, func(r replacement, _ int) []print.Blocker { return r.Blockers })
	for _, b := range lo.UniqBy(blockers, func(b print.Blocker) decide.WayOut { return b.WayOut }) {
		// The other members are in the table, with ways out of their own.
		if b.WayOut != "" && b.Reason != apis.ReasonAtomicScaleDownFailed {
			p.Line("Way out of %s: %s", b.Reason, b.WayOut)
		}
	}
	p.Notes(o.Notes, print.MaxTableNotes)
	p.Warnings(o.Warnings)
}

// summary is why's detail without what all rows would say.
func (r replacement) summary() string {
	v := r.Verdict
	if v.Cause == decide.CauseRequested {
		v.CauseWords = ""
	}
	if v.Reason == apis.ReasonEligible {
		v.Remark = lo.Ternary(r.Action == progressQueue, "after those that start", "")
	}
	origin := map[requestState]string{requestExisting: "already requested", requestByGroup: "with its group"}[r.Request]
	return cmp.Or(strings.Join(lo.Compact([]string{origin, strings.TrimSuffix(v.Detail(), "; ")}), "; "), print.None)
}
