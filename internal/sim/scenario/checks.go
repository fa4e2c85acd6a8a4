package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// check is one expectation, as a pure function of the state.
type check interface {
	// String says what is expected.
	fmt.Stringer
	// evaluate says what it saw, which matters only where that is not what is expected.
	evaluate(state) (seen string, ok bool)
}

// verify returns one line for each check that fails.
func verify(checks []check, s state) error {
	var failures []error
	for _, c := range checks {
		if seen, ok := c.evaluate(s); !ok {
			failures = append(failures, fmt.Errorf("expected %s, saw %s", c, seen))
		}
	}
	return errors.Join(failures...)
}

// nodesCheck wants a pool settled at a size: no node of it is starting or being removed.
type nodesCheck struct {
	pool  string
	count int
}

func (c nodesCheck) String() string { return words.Count(c.count, "node") + inPool(c.pool) }

func (c nodesCheck) evaluate(s state) (string, bool) {
	phases := lo.CountValuesBy(lo.Filter(s.claims, func(n claim, _ int) bool { return n.in(c.pool) }), func(n claim) phase { return n.phase })
	return fmt.Sprintf("%d running, %d starting and %d being removed", phases[running], phases[starting], phases[leaving]),
		phases[running] == c.count && phases[starting]+phases[leaving] == 0
}

type goneCheck struct{ names []string }

func (c goneCheck) String() string { return quoted(c.names, " and ") + " gone" }

func (c goneCheck) evaluate(s state) (string, bool) { return allIn(gone, s.named(c.names...)) }

type keptCheck struct{ names []string }

func (c keptCheck) String() string { return quoted(c.names, " and ") + " kept" }

func (c keptCheck) evaluate(s state) (string, bool) { return allIn(running, s.named(c.names...)) }

func allIn(want phase, claims []claim) (string, bool) {
	others := lo.FilterMap(claims, func(c claim, _ int) (string, bool) { return c.name + " " + c.phase.String(), c.phase != want })
	return listed(others), len(others) == 0
}

// launchedCheck counts launches from the start of the run, or from a pick.
type launchedCheck struct {
	pool, since string
	count       int
}

func (c launchedCheck) String() string {
	text := words.Count(c.count, "node") + " launched" + inPool(c.pool)
	if c.since != "" {
		text += fmt.Sprintf(" since %q was picked", c.since)
	}
	return text
}

func (c launchedCheck) evaluate(s state) (string, bool) {
	names := lo.FilterMap(s.claims[s.picks[c.since].launches:], func(n claim, _ int) (string, bool) { return n.name, n.in(c.pool) })
	if len(names) == 0 {
		return "none", c.count == 0
	}
	return fmt.Sprintf("%d: %s", len(names), listed(names)), len(names) == c.count
}

// taintCheck fails for a node that has gone, whether the taint is wanted or not.
type taintCheck struct {
	names   []string
	key     string
	effect  corev1.TaintEffect
	present bool
}

func (c taintCheck) String() string {
	return fmt.Sprintf("%s %s on %s", lo.Ternary(c.present, "taint", "no taint"),
		(&corev1.Taint{Key: c.key, Effect: c.effect}).ToString(), quoted(c.names, " and "))
}

func (c taintCheck) evaluate(s state) (string, bool) {
	var wrong []string
	for _, n := range s.named(c.names...) {
		i := slices.IndexFunc(s.nodes, func(node corev1.Node) bool { return node.Name == n.node })
		if i < 0 {
			wrong = append(wrong, n.name+" gone")
			continue
		}
		taints := s.nodes[i].Spec.Taints
		if slices.ContainsFunc(taints, c.matches) != c.present {
			wrong = append(wrong, fmt.Sprintf("%s with taints %v", n.name, lo.Map(taints, func(t corev1.Taint, _ int) string { return t.ToString() })))
		}
	}
	return listed(wrong), len(wrong) == 0
}

func (c taintCheck) matches(t corev1.Taint) bool {
	return t.Key == c.key && (c.effect == "" || t.Effect == c.effect)
}

// orderCheck compares when removals began: that is the controller's choice, while their end depends on the drain.
type orderCheck struct{ names []string }

func (c orderCheck) String() string { return quoted(c.names, " then ") + " gone in that order" }

func (c orderCheck) evaluate(s state) (string, bool) {
	if seen, ok := allIn(gone, s.named(c.names...)); !ok {
		return seen, false
	}
	for i := 1; i < len(c.names); i++ {
		last := lo.MaxBy(s.named(c.names[i-1]), func(a, b claim) bool { return a.departure > b.departure })
		first := lo.MinBy(s.named(c.names[i]), func(a, b claim) bool { return a.departure < b.departure })
		if first.departure < last.departure {
			return fmt.Sprintf("%s of %q go before %s of %q", first.name, c.names[i], last.name, c.names[i-1]), false
		}
	}
	return "", true
}

// jobsCheck counts a Job that succeeded on a retry as failed: its first pod's work was lost.
type jobsCheck struct {
	selector labels.Selector
	count    int
}

func (c jobsCheck) String() string {
	text := words.Count(c.count, "Job")
	if !c.selector.Empty() {
		text += " matching " + c.selector.String()
	}
	return text + " succeeded with no failure"
}

func (c jobsCheck) evaluate(s state) (string, bool) {
	var succeeded int
	var others []string
	for _, job := range s.jobs {
		if !c.selector.Matches(labels.Set(job.Labels)) {
			continue
		}
		name := job.Namespace + "/" + job.Name
		switch {
		case job.Status.Failed > 0:
			others = append(others, name+" with "+words.Count(int(job.Status.Failed), "failed pod"))
		case slices.ContainsFunc(job.Status.Conditions, isComplete):
			succeeded++
		default:
			others = append(others, name+" not complete")
		}
	}
	return listed(append([]string{fmt.Sprintf("%d succeeded", succeeded)}, others...)), succeeded == c.count && len(others) == 0
}

func isComplete(c batchv1.JobCondition) bool {
	return c.Type == batchv1.JobComplete && c.Status == corev1.ConditionTrue
}

type outputCheck struct {
	command command
	text    string
}

func (c outputCheck) String() string { return fmt.Sprintf("%q from %s", c.text, c.command) }

func (c outputCheck) evaluate(s state) (string, bool) {
	out := s.outputs[c.command.String()]
	if out.err != nil {
		return fmt.Sprintf("it fail with %.1000q (%v)", out.text, out.err), false
	}
	return fmt.Sprintf("%.1000q", out.text), strings.Contains(out.text, s.picks.expand(c.text))
}
