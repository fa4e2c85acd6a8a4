//go:build !core_v1_14

package integration

import (
	"cmp"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = DescribeTable("Repair, on a node with a job,", func(policyLimit, claimLimit *time.Duration, want OmegaMatcher) {
	repairBroken(policyLimit)
	m := NewMachine("pool", "a", Working)
	m.Node.Status.Conditions = append(m.Node.Status.Conditions, corev1.NodeCondition{Type: "Broken", Status: corev1.ConditionTrue})
	if claimLimit != nil {
		Grace(*claimLimit)(m)
	}
	create(Pool("pool"))
	join(m)
	Expect(lo.Map(extended().disrupt(), func(c *coredisruption.Command, _ int) time.Duration {
		return *cmp.Or(c.Candidates[0].TerminationGracePeriod, claimLimit)
	})).To(want)
},
	Entry("does not start without a time limit", nil, nil, BeEmpty()),
	Entry("gives it the NodeClaim's terminationGracePeriod", nil, new(time.Hour), ConsistOf(time.Hour)),
	Entry("gives it the policy's limit where that is shorter, even none at all", new(time.Duration(0)), new(time.Hour), ConsistOf(BeZero())),
	Entry("gives it the policy's limit where the NodeClaim has none", new(time.Minute), nil, ConsistOf(time.Minute)),
)

// repairBroken switches repair on, with a provider that replaces a node with the condition Broken at once.
func repairBroken(limit *time.Duration) {
	switchOn("NodeRepair")
	provider := cloudProvider
	DeferCleanup(func() { cloudProvider = provider })
	cloudProvider = repairing{CloudProvider: provider, limit: limit}
}

type repairing struct {
	cloudprovider.CloudProvider
	limit *time.Duration
}

func (r repairing) RepairPolicies() []cloudprovider.RepairPolicy {
	return []cloudprovider.RepairPolicy{{ConditionType: "Broken", ConditionStatus: corev1.ConditionTrue, TerminationGracePeriod: r.limit, Action: cloudprovider.ReplaceNode}}
}
