package keys_test

import (
	"time"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

// equalKeys goes by the text of a window, from which the rest follows.
func equalKeys(want keys.Pool) OmegaMatcher {
	return BeComparableTo(want, cmp.Comparer(func(a, b keys.Windows) bool { return a.Text == b.Text }))
}

var _ = Describe("A pool's keys", func() {
	never := keys.Pool{MaxCompletionWait: &v1.NillableDuration{}}
	read := func(key, value string) (keys.Pool, []keys.Problem) {
		pool := keys.Reader{}.Pool(map[string]string{"karpenter.sh/" + key: value})
		problems := pool.Problems
		pool.Problems = nil
		return pool, problems
	}
	describe := func(key, value string, _ keys.Pool) string { return key + "=" + value }

	DescribeTable("are read as people type them",
		func(key, value string, want keys.Pool) { Expect(read(key, value)).To(equalKeys(want)) },
		describe,
		Entry(nil, "jobs-run-to-completion", " True", keys.Pool{JobsRunToCompletion: true}),
		Entry(nil, "jobs-run-to-completion", "Any-Owner ", keys.Pool{JobsRunToCompletion: true, AnyOwner: true}),
		Entry(nil, "jobs-run-to-completion", "false", keys.Pool{}),
		Entry(nil, "max-completion-wait", "+1H30m ", keys.Pool{MaxCompletionWait: &v1.NillableDuration{Duration: new(90 * time.Minute)}}),
		Entry(nil, "max-completion-wait", "NEVER", never),
		Entry(nil, "atomic-scale-down", "TRUE", keys.Pool{Atomic: true}),
		Entry(nil, "atomic-group-label", " example.com/Rack ", keys.Pool{GroupLabel: "example.com/Rack"}),
		Entry(nil, "replace-after", " 720H", keys.Pool{Rollout: keys.Rollout{ReplaceAfter: 720 * time.Hour}}),
		Entry(nil, "replace-after", "30D", keys.Pool{Rollout: keys.Rollout{ReplaceAfter: 720 * time.Hour}}),
		Entry(nil, "rollout-pause", "1w1.5d2h", keys.Pool{Rollout: keys.Rollout{Pause: 206 * time.Hour, HasPause: true}}),
		Entry(nil, "max-completion-wait", "2d", keys.Pool{MaxCompletionWait: &v1.NillableDuration{Duration: new(48 * time.Hour)}}),
		Entry(nil, "replace-after", "1m", keys.Pool{Rollout: keys.Rollout{ReplaceAfter: time.Minute}}),
		Entry(nil, "replace-after", "2030-01-31t03:00:00+01:00 ", keys.Pool{Rollout: keys.Rollout{ReplaceBefore: time.Date(2030, 1, 31, 2, 0, 0, 0, time.UTC)}}),
		Entry(nil, "rollout-domain-label", " example.com/Rack", keys.Pool{Rollout: keys.Rollout{DomainLabel: "example.com/Rack"}}),
		Entry(nil, "rollout-pause", "+30M", keys.Pool{Rollout: keys.Rollout{Pause: 30 * time.Minute, HasPause: true}}),
		Entry(nil, "rollout-pause", "0", keys.Pool{Rollout: keys.Rollout{HasPause: true}}),
		Entry(nil, "max-removal-rate", " 6 / 1D", keys.Pool{Brakes: keys.Brakes{Rate: keys.Rate{Nodes: 6, Span: 24 * time.Hour}}}),
		Entry(nil, "drain-past-busy-pdbs", "5m", keys.Pool{Rollout: keys.Rollout{PassesPDBs: true, BusyFor: 5 * time.Minute}}),
		Entry(nil, "min-nodes", " +3", keys.Pool{MinNodes: 3}),
		Entry(nil, "min-resources", "CPU = +64, memory=256Gi,nvidia.com/gpu=8", keys.Pool{MinResources: corev1.ResourceList{
			"cpu": resource.MustParse("64"), "memory": resource.MustParse("256Gi"), "nvidia.com/gpu": resource.MustParse("8"),
		}}),
	)

	DescribeTable("fail safe",
		func(key, value string, want keys.Pool) {
			pool, problems := read(key, value)
			Expect(pool).To(equalKeys(want))
			Expect(problems).To(ConsistOf(HaveField("Value", value)))
		},
		describe,
		Entry(nil, "jobs-run-to-completion", "any-onwer", keys.Pool{JobsRunToCompletion: true, AnyOwner: true}),
		Entry(nil, "max-completion-wait", "2 days", never),
		Entry(nil, "max-completion-wait", "99999w", never),
		Entry(nil, "max-completion-wait", "-1h", never),
		Entry(nil, "atomic-scale-down", "yes", keys.Pool{GroupsUnknown: true}),
		Entry(nil, "atomic-group-label", "rack=a", keys.Pool{GroupsUnknown: true}),
		Entry(nil, "atomic-group-label", "", keys.Pool{GroupsUnknown: true}),
		Entry(nil, "replace-after", "59s", keys.Pool{}),
		Entry(nil, "replace-after", "1mo", keys.Pool{}),
		Entry(nil, "replace-after", "2030-01-31", keys.Pool{}),
		Entry(nil, "replace-after", "2030-01-31T02:00:00", keys.Pool{}),
		Entry(nil, "rollout-domain-label", "zone=a", keys.Pool{Rollout: keys.Rollout{PaceUnknown: true}}),
		Entry(nil, "rollout-pause", "30", keys.Pool{Rollout: keys.Rollout{PaceUnknown: true}}),
		Entry(nil, "rollout-pause", "-1m", keys.Pool{Rollout: keys.Rollout{PaceUnknown: true}}),
		Entry(nil, "drain-past-busy-pdbs", "true", keys.Pool{}),
		Entry(nil, "min-nodes", "-1", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-nodes", "10%", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-resources", "", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-resources", "cpus=64", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-resources", "cpu=-1", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-resources", "cpu=1,cpu=2", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-resources", "cpu=64,memory=256GB", keys.Pool{FloorsUnknown: true}),
		Entry(nil, "min-resources", "cpu=1e999999999", keys.Pool{FloorsUnknown: true}),
	)
})
