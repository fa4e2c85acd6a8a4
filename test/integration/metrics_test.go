package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	dto "github.com/prometheus/client_model/go"
	"github.com/samber/lo"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// gaugeByReason has the series of one of the extension's gauges, as a scrape would show them.
type gaugeByReason map[apis.Reason]float64

func scrapeGauge(name string) gaugeByReason {
	family, _ := lo.Find(lo.Must(crmetrics.Registry.Gather()), func(f *dto.MetricFamily) bool { return f.GetName() == "karpenter_scaledown_"+name })
	found := gaugeByReason{}
	for _, series := range family.GetMetric() {
		labels := lo.SliceToMap(series.GetLabel(), func(l *dto.LabelPair) (string, string) { return l.GetName(), l.GetValue() })
		Expect(labels).To(And(HaveLen(2), HaveKeyWithValue("nodepool", "pool")))
		found[apis.Reason(labels["reason"])] = series.GetGauge().GetValue()
	}
	return found
}

// poolGauge has the series of the NodePool "pool" by their state, which is empty where the gauge has none.
func poolGauge(name string) map[string]float64 {
	family, _ := lo.Find(lo.Must(crmetrics.Registry.Gather()), func(f *dto.MetricFamily) bool { return f.GetName() == "karpenter_scaledown_"+name })
	return lo.FilterSliceToMap(family.GetMetric(), func(series *dto.Metric) (string, float64, bool) {
		labels := lo.SliceToMap(series.GetLabel(), func(l *dto.LabelPair) (string, string) { return l.GetName(), l.GetValue() })
		return labels["state"], series.GetGauge().GetValue(), labels["nodepool"] == "pool"
	})
}

var _ = Describe("Each blocker has its own series and its own clock:", func() {
	const (
		pdb, protected    = apis.ReasonPodDisruptionBudget, apis.ReasonDoNotDisruptPod
		jobs, tooLarge    = apis.ReasonAwaitingCompletion, apis.ReasonGroupTooLarge
		minute, hour, day = 60.0, 3600.0, 86400.0
	)
	var r rig

	// The gauges belong to the process, so a restart has to empty them.
	restart := func() {
		metrics.Blockers.Reset()
		metrics.OldestBlocker.Reset()
		metrics.BlockedNodes.Reset()
		metrics.LongestBlocked.Reset()
		r = extended()
	}
	passes := func(length time.Duration, restarting bool) {
		clock.Step(length)
		if restarting {
			restart()
		}
		r.explain()
	}
	withAndWithoutRestarts := []TableEntry{Entry("under one controller", false), Entry("across restarts", true)}

	DescribeTable("a pod that is protected for a minute does not hide a PodDisruptionBudget that has held all day", func(restarting bool) {
		m := NewMachine("pool", "a", Running(Pod(App("web"))))
		create(Pool("pool"), PDB("web", "web"))
		join(m)
		restart()
		r.explain()
		passes(24*time.Hour, restarting)
		Expect(scrapeGauge("oldest_blocker_age_seconds")).To(HaveKeyWithValue(pdb, day))

		bind(m, Pod(Protected))
		r.explain()
		passes(time.Minute, restarting)
		Expect(scrapeGauge("blockers")).To(And(HaveKeyWithValue(pdb, 1.0), HaveKeyWithValue(protected, 1.0)))
		Expect(scrapeGauge("oldest_blocker_age_seconds")).To(And(HaveKeyWithValue(pdb, day+minute), HaveKeyWithValue(protected, minute)))
		By("the gauges of the first reason having only the pod")
		Expect(scrapeGauge("blocked_nodes")).To(Equal(gaugeByReason{protected: 1}))
		Expect(scrapeGauge("longest_blocked_seconds")).To(Equal(gaugeByReason{protected: minute}))

		finish(m.Pods[1])
		r.explain()
		passes(time.Minute, restarting)
		Expect(scrapeGauge("blockers")).To(And(HaveKeyWithValue(pdb, 1.0), Not(HaveKey(protected))))
		Expect(scrapeGauge("oldest_blocker_age_seconds")).To(And(HaveKeyWithValue(pdb, day+2*minute), Not(HaveKey(protected))))
		Expect(scrapeGauge("longest_blocked_seconds")).To(Equal(gaugeByReason{pdb: minute}))
	}, withAndWithoutRestarts)

	DescribeTable("a job on each member does not hide that a group is too large for its budget", func(restarting bool) {
		pool, rack := Pool("pool", ByRack, Budget("1")), Alike(2, "pool", "n", Rack("x"), Consolidatable, Drifted)
		create(pool)
		join(rack...)
		restart()
		r.explain()
		passes(time.Hour, restarting)
		Expect(scrapeGauge("blocked_nodes")).To(Equal(gaugeByReason{tooLarge: 2}))

		// A minute apart, so that the older of the two is seen to count.
		for _, m := range rack {
			bind(m, Pod(OnCompletion))
			r.explain()
			passes(time.Minute, restarting)
		}
		Expect(scrapeGauge("blocked_nodes")).To(Equal(gaugeByReason{jobs: 2}))
		Expect(scrapeGauge("blockers")).To(And(HaveKeyWithValue(tooLarge, 2.0), HaveKeyWithValue(jobs, 2.0)))
		Expect(scrapeGauge("oldest_blocker_age_seconds")).To(And(HaveKeyWithValue(tooLarge, hour+2*minute), HaveKeyWithValue(jobs, 2*minute)))

		change(pool, Budget("2"))
		passes(time.Minute, restarting)
		Expect(scrapeGauge("blockers")).To(And(HaveKey(jobs), Not(HaveKey(tooLarge))))
		Expect(scrapeGauge("oldest_blocker_age_seconds")).NotTo(HaveKey(tooLarge))
	}, withAndWithoutRestarts)
})

var _ = It("A pool's counters are at 0 before their first count, and go with the pool's last node", func() {
	const removals, surges, waits = "removals_total", "surges_total", "completion_wait_duration_seconds"
	counts := func(name string) []float64 {
		family, _ := lo.Find(lo.Must(crmetrics.Registry.Gather()), func(f *dto.MetricFamily) bool { return f.GetName() == "karpenter_scaledown_"+name })
		return lo.FilterMap(family.GetMetric(), func(series *dto.Metric, _ int) (float64, bool) {
			ofPool := lo.SomeBy(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == "fresh-counters" })
			return series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount()), ofPool
		})
	}
	pool, m := Pool("fresh-counters"), NewMachine("fresh-counters", "a", Consolidatable)
	create(pool)
	join(m)
	r := extended(func(o *options.Options) { o.SurgeBeforeEvicting = true })
	r.explain()
	for _, name := range []string{removals, surges, waits} {
		Expect(counts(name)).To(HaveEach(BeZero()), name)
	}

	atZero := len(counts(removals))
	r = extended()
	r.execute(r.disrupt())
	Expect(counts(removals)).To(And(HaveLen(atZero), ContainElement(1.0)))

	remove(pool)
	r.explain()
	Expect(counts(removals)).To(HaveLen(atZero))
	patch(m.Claim, `{"metadata":{"finalizers":null}}`)
	r.explain()
	for _, name := range []string{removals, surges, waits} {
		Expect(counts(name)).To(BeEmpty(), name)
	}
})
