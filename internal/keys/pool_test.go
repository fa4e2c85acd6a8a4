package keys_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/keys"
)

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
		func(key, value string, want keys.Pool) { Expect(read(key, value)).To(BeComparableTo(want)) },
		describe,
		Entry(nil, "jobs-run-to-completion", " True", keys.Pool{JobsRunToCompletion: true}),
		Entry(nil, "jobs-run-to-completion", "false", keys.Pool{}),
		Entry(nil, "max-completion-wait", "+1H30m ", keys.Pool{MaxCompletionWait: &v1.NillableDuration{Duration: new(90 * time.Minute)}}),
		Entry(nil, "max-completion-wait", "NEVER", never),
	)

	DescribeTable("fail safe",
		func(key, value string, want keys.Pool) {
			pool, problems := read(key, value)
			Expect(pool).To(BeComparableTo(want))
			Expect(problems).To(ConsistOf(HaveField("Value", value)))
		},
		describe,
		Entry(nil, "jobs-run-to-completion", "yes", keys.Pool{JobsRunToCompletion: true}),
		Entry(nil, "max-completion-wait", "2d", never),
		Entry(nil, "max-completion-wait", "-1h", never),
	)
})
