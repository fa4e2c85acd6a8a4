package scenario

import (
	"context"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"
)

var _ = Describe("Seeded jobs", func() {
	const phases = "jobs: {phases: [{for: 10m, perMinute: 300, duration: {min: 10s, max: 70s}, cpu: 1}, {for: 10m, perMinute: 60, duration: 5s, cpu: 500m}]}"

	It("are the same for one seed and differ for another", func() {
		a := parseStep[jobsAction](phases)
		Expect(a.arrivals(1)).To(And(Equal(a.arrivals(1)), Not(Equal(a.arrivals(2)))))
	})

	// A stored scenario must go on meaning the same jobs.
	It("are those that the first release drew", func() {
		jobs := parseStep[jobsAction](phases).arrivals(1)
		first, last := jobs[0], jobs[len(jobs)-1]
		Expect([]int64{int64(len(jobs)), first.arrival.Milliseconds(), first.duration.Milliseconds(), last.arrival.Milliseconds()}).To(Equal([]int64{3588, 176, 64597, 1199497}))
	})

	It("keep to each phase's time, rate and durations", func() {
		burst, rest := lo.FilterReject(parseStep[jobsAction](phases).arrivals(1), func(j job, _ int) bool { return j.arrival < 10*time.Minute })
		Expect([]int{len(burst), len(rest)}).To(HaveExactElements(BeNumerically("~", 3000, 200), BeNumerically("~", 600, 90)))
		Expect(lo.MeanBy(burst, func(j job) float64 { return j.duration.Seconds() })).To(BeNumerically("~", 40, 2))
		Expect(rest).To(HaveEach(Satisfy(func(j job) bool { return j.phase == 2 && j.duration == 5*time.Second && j.cpu.MilliValue() == 500 })))
	})

	It("have log-normal durations of the given mean, cut off at the max", func() {
		seconds := func(longest string) []float64 {
			a := parseStep[jobsAction]("jobs: {phases: [{for: 1h, perMinute: 300, duration: {mean: 40s, sigma: 0.8, max: " + longest + "}, cpu: 1}]}")
			return slices.Sorted(slices.Values(lo.Map(a.arrivals(1), func(j job, _ int) float64 { return j.duration.Seconds() })))
		}
		whole := seconds("24h")
		Expect(lo.Mean(whole)).To(BeNumerically("~", 40, 1))
		Expect(whole[len(whole)/2]).To(BeNumerically("~", 40*math.Exp(-0.8*0.8/2), 1), "the median")
		Expect(slices.Max(whole)).To(BeNumerically(">", 180))
		Expect(seconds("180s")).To(Equal(lo.Map(whole, func(s float64, _ int) float64 { return min(s, 180) })))
	})

	DescribeTable("are protected in each side's own way", func(stock bool, key, value string) {
		Expect(job{duration: time.Minute}.object("j", "", stock).Spec.Template.Annotations).To(Equal(map[string]string{runTimeAnnotationKey: "1m0s", key: value}))
	},
		Entry("stock", true, "karpenter.sh/do-not-disrupt", "true"),
		Entry("ours", false, "karpenter.sh/safe-to-evict", "on-completion"),
	)

	DescribeTable("are refused", func(step, message string) {
		Expect(parse(preamble + step)).Error().To(MatchError(ContainSubstring(message)))
	},
		Entry(nil, "jobs: {}", `want exactly one of "phases" and "trace"`),
		Entry(nil, "jobs: {phases: [{for: 1h, perMinute: 1000, duration: 1s, cpu: 1}]}", "about 60000 jobs, over the limit of 20000"),
		Entry(nil, "jobs: {phases: [{for: 1m, perMinute: 1, duration: {min: 2s, max: 1s}, cpu: 1}]}", "min 2s is above max 1s"),
		Entry(nil, "jobs: {phases: [{for: 1m, perMinute: 1, duration: 1s, cpu: 500M}]}", "cpu: want a positive number of CPUs"),
		Entry(nil, "jobs: {phases: [{for: 1m, perMinute: 1, duration: {mean: 2s, sigma: 1, max: 1s}, cpu: 1}]}", "mean 2s is above max 1s"),
		Entry(nil, "jobs: {phases: [{for: 1m, perMinute: 1, duration: {mean: 1s, sigma: 30, max: 2s}, cpu: 1}]}", "sigma: want a number above 0 and at most 5, got 30"),
		Entry(nil, "jobs: {phases: [{for: 1m, perMinute: 1, duration: {mean: 1s, sigma: .nan, max: 2s}, cpu: 1}]}", "sigma: want a number above 0"),
		Entry(nil, "jobs: {phases: [{for: 1m, perMinute: 1, duration: {mean: 1s, max: 2s}, cpu: 1}]}", `missing field "sigma"`),
		Entry(nil, "jobs: {trace: ../jobs.csv}", "want a file in or below the scenario's folder"),
		Entry(nil, "measure: start\n- measure: start", "measuring has already started"),
		Entry(nil, "wait: 1s\nnodeBootDelay: 1500ms", "nodeBootDelay: want whole seconds"),
	)
})

var _ = Describe("A trace", func() {
	const plain = "arrival,duration,cpu\n0,90,2\n1.5,1m,500m\n"
	want := []job{
		{duration: 90 * time.Second, cpu: resource.MustParse("2")},
		{arrival: 1500 * time.Millisecond, duration: time.Minute, cpu: resource.MustParse("500m")},
	}

	It("is found beside its scenario", func() {
		folder := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(folder, "jobs.csv"), []byte(plain), 0o600)).To(Succeed())
		s, err := Parse(filepath.Join(folder, "s.yaml"), strings.NewReader("version: 1\nsteps: [jobs: {trace: jobs.csv}]"))
		Expect(err).NotTo(HaveOccurred())
		Expect(s.steps[0].action).To(Equal(jobsAction{trace: want}))
	})
})

var _ = Describe("A side of a comparison", func() {
	It("on stock, protects pods with do-not-disrupt and leaves out what needs the extension", func() {
		s := lo.Must(parse(preamble + `apply: [{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {karpenter.sh/safe-to-evict: on-completion}}}]
- kubectl annotate pod p karpenter.sh/safe-to-evict=on-completion
- kubectl -n default scaledown why ${one}
- expect: {within: 1s, kept: one, tainted: {nodes: one, key: karpenter.sh/awaiting-completion}, output: {of: kubectl get nodes -o yaml, contains: karpenter.sh/companion-hold}}`))
		var remarks []string
		stock := forStock(s.steps, func(text string) { remarks = append(remarks, text) })[2:]

		Expect(stock).To(HaveLen(3))
		Expect(stock[0].action.(applyAction).manifests[0].json).To(ContainSubstring(`{"karpenter.sh/do-not-disrupt":"true"}`))
		Expect(stock[1].action).To(Equal(kubectlAction{command: command{"annotate", "pod", "p", "karpenter.sh/do-not-disrupt=true"}}))
		Expect(stock[2].action.(expectAction).checks).To(ConsistOf(keptCheck{names: []string{"one"}}))
		Expect(remarks).To(HaveExactElements(ContainSubstring("line 7"), ContainSubstring("line 8")))
		Expect(s.steps[2].action.(applyAction).manifests[0].json).To(ContainSubstring("on-completion"))
	})

	It("goes on after an unmet expectation, but not after a failed command", func(ctx context.Context) {
		var unmet []error
		r := &runner{
			cluster: refusingCluster{}, history: &history{}, report: newReport(GinkgoWriter),
			side: Side{Unmet: func(err error) { unmet = append(unmet, err) }},
		}
		s := lo.Must(parse("version: 1\nsteps:\n- kubectl wait pod/p --for=delete\n- kubectl delete pod p"))
		Expect(r.play(ctx, s.steps)).To(MatchError(ContainSubstring("line 4")))
		Expect(unmet).To(ConsistOf(MatchError(ContainSubstring("line 3"))))
	})
})

type refusingCluster struct{ Cluster }

func (refusingCluster) Kubectl(context.Context, io.Reader, ...string) (string, error) {
	return "", os.ErrPermission
}
