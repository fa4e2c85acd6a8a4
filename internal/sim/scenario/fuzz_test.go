package scenario

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/kwok"
)

var (
	// A problem names its line, unless it is one of the whole file or of YAML's own syntax.
	problemWithLine = regexp.MustCompile(`^s\.yaml:(\d+): `)
	problemOfFile   = regexp.MustCompile(`^s\.yaml: (yaml: |the file is empty|larger than)`)
	lineBreak       = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
)

func FuzzScenario(f *testing.F) {
	for _, file := range builtInFiles() {
		f.Add(string(lo.Must(fs.ReadFile(kwok.Files, file))))
	}
	for _, step := range []string{
		"wait: 5s", "wait: 5", "kubectl get node/${one.node} ${two} $${x}", "kubectl get pods -As x", "{\"a\\nb\": 1}",
		"jobs: {phases: [{for: 1m, perMinute: 30, duration: {min: 1s, max: 2s}, cpu: 1}]}",
		"jobs: {phases: [{for: 1m, perMinute: 300, duration: {mean: 2562047h, sigma: 5, max: 2562047h}, cpu: 1}]}", "wait: 1s\ncompanion: {flags: [--floors]}",
		"jobs: {phases: [{for: 2562047h, perMinute: 1, duration: 1s, cpu: 1}]}", "jobs: {trace: missing.csv}",
		"jobs: {phases: [{for: 1ns, perMinute: 1000000000000000, duration: 1s, cpu: 1}]}",
		"pick: {as: a, hosting: app=web, except: [one, two], index: 1}",
		"expect: {for: 1s, order: [one, two], output: {of: kubectl get pods, contains: '${one}'}}",
		"apply: [&a {apiVersion: v1, kind: Pod, metadata: {name: '${one}'}}, *a]",
		"apply: [{apiVersion: v1, kind: Pod, metadata: {name: a}, [1]: 2}]",
		"apply: [{apiVersion: v1, kind: Pod, metadata: {name: a}, <<: 3}]",
	} {
		f.Add(preamble + step)
	}
	f.Add("a: &a [*a]")
	f.Add("version: 1\n---\nkind: Pod")
	// An empty folder, so that no input finds a trace.
	folder := f.TempDir() + string(filepath.Separator)

	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		s, err := Parse(folder+"s.yaml", strings.NewReader(text))
		lines := len(lineBreak.FindAllString(text, -1)) + 1
		if err != nil {
			g.Expect(s).To(BeNil())
			problems := strings.Split(strings.ReplaceAll(err.Error(), folder, ""), "\n")
			g.Expect(len(problems)).To(BeNumerically("<=", maxProblems))
			for _, problem := range problems {
				if place := problemWithLine.FindStringSubmatch(problem); place != nil {
					// YAML puts a missing value at the end of the file on the line after the last.
					g.Expect(strconv.Atoi(place[1])).To(BeNumerically("<=", lines+1), problem)
				} else {
					g.Expect(problem).To(MatchRegexp(problemOfFile.String()))
				}
			}
			return
		}
		g.Expect(s.steps).NotTo(BeEmpty())
		g.Expect(s.Summary()).NotTo(BeEmpty())
		for _, step := range s.steps {
			g.Expect(step.line).To(And(BeNumerically(">=", 1), BeNumerically("<=", lines)))
			g.Expect(step.action.describe(picks{})).NotTo(BeEmpty())
			expectPlayable(g, step.action, s.Seed)
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\ufeff") {
			g.Expect(Parse(folder+"s.yaml", strings.NewReader("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))).To(Equal(s), "saved on Windows")
		}
	})
}

// expectPlayable checks what a run relies on in a step that Parse has accepted.
func expectPlayable(g Gomega, a action, seed uint64) {
	switch a := a.(type) {
	case kubectlAction:
		g.Expect(verbs).To(ContainElement(a.command.verb()))
		g.Expect(a.command).NotTo(ContainElement(MatchRegexp(`^(-s|-f|--server|--kubeconfig|--context|--filename)(=|$)`)))
		g.Expect(parseCommand(a.command.String())).To(Equal(a.command), "the report shows the command as it could be typed")
	case applyAction:
		for _, m := range a.manifests {
			g.Expect(json.Valid([]byte(m.json))).To(BeTrue(), m.json)
			g.Expect([]string{m.kind, m.name}).NotTo(ContainElement(""))
		}
	case waitAction:
		g.Expect(a.duration).To(BeNumerically(">", 0))
	case expectAction:
		g.Expect(a.checks).NotTo(BeEmpty())
		g.Expect(max(a.within, a.hold)).To(BeNumerically(">", 0))
	case jobsAction:
		// The limit is on the mean of a random number.
		expectInOrder(g, a.arrivals(seed), 2*maxJobsInStep)
	}
}

func expectInOrder(g Gomega, jobs []job, limit int) {
	g.Expect(len(jobs)).To(BeNumerically("<=", limit))
	g.Expect(slices.IsSortedFunc(jobs, func(a, b job) int { return cmp.Compare(a.arrival, b.arrival) })).To(BeTrue())
	g.Expect(lo.Filter(jobs, func(j job, _ int) bool { return j.arrival < 0 || j.duration < 0 || j.cpu.Sign() <= 0 })).To(BeEmpty())
}
