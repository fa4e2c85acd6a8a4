package scenario

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	coreevents "sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// removalReasons are the reasons of the events that explain a removal: ours first, then core's.
var removalReasons = []string{apis.EventScaleDownSelected, coreevents.DisruptionTerminating}

// report tells an operator how a run is going. A failed write is for the writer's owner to act on.
type report struct {
	out   io.Writer
	start time.Time
	// told holds the last phase reported for each NodeClaim.
	told map[string]phase
}

func newReport(out io.Writer) *report {
	return &report{out: out, start: time.Now(), told: map[string]phase{}}
}

func (r *report) step(text string) {
	_, _ = fmt.Fprintf(r.out, "%5.1fs  %s\n", time.Since(r.start).Seconds(), words.PrintableLines(text))
}

func (r *report) detail(text string) {
	for line := range strings.Lines(text) {
		_, _ = fmt.Fprintf(r.out, "          %s\n", words.PrintableLines(strings.TrimRight(line, "\n")))
	}
}

// changes tells of the launches and removals since the last call.
func (r *report) changes(claims []claim) {
	var launched, removed []string
	for _, c := range claims {
		before, known := r.told[c.name]
		if !known {
			launched = append(launched, c.name)
		}
		if c.phase == gone && before != gone {
			removed = append(removed, c.name)
		}
		r.told[c.name] = c.phase
	}
	if len(launched) > 0 {
		r.detail("+ launched " + listed(launched))
	}
	if len(removed) > 0 {
		r.detail("- removed " + listed(removed))
	}
}

// summary lists the nodes that went, in that order, and then those that stayed.
func (r *report) summary(claims []claim, p picks, events []corev1.Event) {
	removed, kept := lo.FilterReject(claims, func(c claim, _ int) bool { return c.departure > 0 })
	slices.SortFunc(removed, func(a, b claim) int { return cmp.Compare(a.departure, b.departure) })
	_, _ = fmt.Fprintf(r.out, "\n%s launched, %d removed, %d kept\n", words.Count(len(claims), "node"), len(removed), len(kept))
	if len(claims) == 0 {
		return
	}
	names := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		for _, c := range p[name].claims {
			names[c.name] = append(names[c.name], name)
		}
	}
	table := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NODECLAIM\tPOOL\tZONE\tPICKED AS\tOUTCOME")
	for _, c := range slices.Concat(removed, kept) {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n",
			c.name, cmp.Or(c.pool, "-"), cmp.Or(c.zone, "-"), cmp.Or(strings.Join(names[c.name], ","), "-"), words.Printable(outcome(c, events)))
	}
	_ = table.Flush()
}

func outcome(c claim, events []corev1.Event) string {
	if c.departure == 0 {
		return lo.Ternary(c.phase == running, "kept", c.phase.String())
	}
	text := lo.Ternary(c.phase == gone, "removed", c.phase.String())
	for _, reason := range removalReasons {
		if event, ok := lo.Find(events, func(e corev1.Event) bool { return e.Reason == reason && e.InvolvedObject.Name == c.name }); ok {
			return text + ": " + event.Message
		}
	}
	return text
}
