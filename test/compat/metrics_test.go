package compat

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
)

// scrape returns the extension's metrics. One that has no series yet is not among them.
func scrape() map[string]*dto.MetricFamily {
	GinkgoHelper()
	var text bytes.Buffer
	Expect(web.Get(ctx, local.MetricsURL(), nil, &text)).To(Succeed())
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&text)
	Expect(err).NotTo(HaveOccurred())
	return lo.PickBy(families, func(name string, _ *dto.MetricFamily) bool { return strings.HasPrefix(name, "karpenter_scaledown_") })
}

// metrics gives each one's type, labels and buckets. The labels are one fact: a new one would split users' series.
func metrics() facts {
	GinkgoHelper()
	found := facts{}
	for name, family := range scrape() {
		for _, metric := range family.GetMetric() {
			labels := lo.Map(metric.GetLabel(), func(l *dto.LabelPair, _ int) string { return l.GetName() })
			slices.Sort(labels)
			found.Insert(fmt.Sprintf("%s %s %s", name, strings.ToLower(family.GetType().String()), strings.Join(labels, ",")))
			for _, bucket := range metric.GetHistogram().GetBucket() {
				found.Insert(fmt.Sprintf("%s le %v", name, bucket.GetUpperBound()))
			}
		}
	}
	return found
}

// series lists a metric's series as "label=value,label=value".
func series(name string) []string {
	GinkgoHelper()
	return lo.Map(scrape()[name].GetMetric(), func(metric *dto.Metric, _ int) string {
		return strings.Join(lo.Map(metric.GetLabel(), func(l *dto.LabelPair, _ int) string { return l.GetName() + "=" + l.GetValue() }), ",")
	})
}
