package keys_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

var _ = Describe("A key beside stock", func() {
	idle, full := keys.Companion{Runs: true}, keys.Companion{Runs: true, OnCompletion: true, Floors: true}

	DescribeTable("is reported as ignored",
		func(companion keys.Companion, key, value, cause string) {
			ignored := keys.Reader{Stock: true, Companion: companion}.Ignored(map[string]string{key: value, "other": "true"})
			if cause == "" {
				Expect(ignored).To(BeEmpty())
			} else {
				Expect(ignored).To(ConsistOf(And(HavePrefix(key), ContainSubstring(cause))))
			}
		},
		Entry(nil, full, apis.DeprovisioningPriorityAnnotationKey, "100", "needs the extension"),
		Entry(nil, full, apis.AtomicScaleDownAnnotationKey, "true", "needs the extension"),
		Entry(nil, full, apis.AtomicGroupLabelAnnotationKey, "rack", "needs the extension"),
		Entry(nil, full, apis.SkipRescheduleAnnotationKey, "true", "needs the extension"),
		Entry(nil, full, apis.SkipRescheduleAnnotationKey, " False", ""),
		Entry(nil, full, apis.SafeToEvictAnnotationKey, apis.OnCompletion, ""),
		Entry(nil, full, apis.MinNodesAnnotationKey, "3", ""),
		Entry(nil, idle, apis.SafeToEvictAnnotationKey, apis.OnCompletion, "without --on-completion"),
		Entry(nil, idle, apis.AutoscalerSafeToEvictAnnotationKey, "false", ""),
		Entry(nil, idle, apis.MinNodesAnnotationKey, "3", "without --floors"),
		Entry(nil, keys.Companion{}, apis.MinNodesAnnotationKey, "3", ""),
	)

	It("counts only under its own power", func() {
		annotations := map[string]string{apis.MinNodesAnnotationKey: "3", apis.JobsRunToCompletionAnnotationKey: "true", apis.AtomicScaleDownAnnotationKey: "true"}
		read := func(companion keys.Companion) keys.Pool {
			return keys.Reader{Stock: true, Companion: companion}.Pool(annotations)
		}
		Expect(read(idle)).To(BeZero())
		Expect(read(keys.Companion{Runs: true, Floors: true})).To(Equal(keys.Pool{MinNodes: 3}))
		Expect(read(keys.Companion{Runs: true, OnCompletion: true})).To(Equal(keys.Pool{JobsRunToCompletion: true}))
	})
})
