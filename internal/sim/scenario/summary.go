package scenario

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// Summary says in a few lines what was read, so that its author can see a misreading.
func (s *Scenario) Summary() []string {
	var (
		details []string
		objects int
		all     []job
	)
	for _, step := range s.steps {
		switch a := step.action.(type) {
		case applyAction:
			objects += len(a.manifests)
		case jobsAction:
			jobs := a.arrivals(s.Seed)
			all = append(all, jobs...)
			origin := "a trace"
			if len(a.phases) > 0 {
				origin = fmt.Sprintf("seed %d", s.Seed)
			}
			details = append(details, fmt.Sprintf("line %d: %s from %s%s", step.line, words.Count(len(jobs), "job"), origin, spanOf(jobs)))
		}
	}
	// The steps that stand for manifests and nodeBootDelay are not ones that the author wrote.
	total := words.Count(len(s.steps)-s.setupSteps, "step") + ", " + words.Count(objects, "manifest") + ", " + words.Count(len(all), "job")
	if len(details) > 1 {
		total += "; " + cpuOf(all)
	}
	return append([]string{total}, details...)
}

// spanOf takes jobs in order of arrival.
func spanOf(jobs []job) string {
	if len(jobs) == 0 {
		return ""
	}
	durations := lo.Map(jobs, func(j job, _ int) time.Duration { return j.duration })
	return fmt.Sprintf("; arrivals %s; run times %s; %s",
		between(jobs[0].arrival, jobs[len(jobs)-1].arrival), between(lo.Min(durations), lo.Max(durations)), cpuOf(jobs))
}

func between(least, most time.Duration) string {
	return fmt.Sprintf("%s to %s", least.Round(time.Millisecond), most.Round(time.Millisecond))
}

func cpuOf(jobs []job) string {
	var cpus, hours float64
	for _, j := range jobs {
		requested := j.cpu.AsApproximateFloat64()
		cpus += requested
		hours += requested * j.duration.Hours()
	}
	plain := func(number float64) string { return strconv.FormatFloat(math.Round(number*1000)/1000, 'f', -1, 64) }
	return fmt.Sprintf("total CPU %s, or %s CPU-hours", plain(cpus), plain(hours))
}
