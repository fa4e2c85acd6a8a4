package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Repeating the plugin's replace with a selector", func() {
	const command = "replace --nodepool=gpu --yes"
	var sh *shell
	BeforeEach(func() {
		sh = newShell()
		create(Pool("gpu", Replicas(1)))
		join(NewMachine("gpu", "new", Busy))
		announceExtension()
	})
	// went is the record of a removal that took ten minutes.
	went := func(node, cause, by string, endedAgo time.Duration, replacements ...string) *v1alpha1.NodeRemoval {
		ended := time.Now().Add(-endedAgo)
		return &v1alpha1.NodeRemoval{
			ObjectMeta: metav1.ObjectMeta{Name: node},
			Spec: v1alpha1.NodeRemovalSpec{
				NodePool: "gpu", NodeClassKind: kwokKind.String(), Nodes: []v1alpha1.Node{{NodeClaim: node, UID: "gone"}}, Cause: cause, RequestedBy: by,
			},
			Status: v1alpha1.NodeRemovalStatus{
				Phase: v1alpha1.PhaseRemoved, Replacements: replacements,
				StartedAt: metav1.NewTime(ended.Add(-10 * time.Minute)), FinishedAt: new(metav1.NewTime(ended)),
			},
		}
	}

	DescribeTable("leaves out", func(arrange func()) {
		arrange()
		Expect(sh.out(command)).To(And(ContainSubstring("count as its replacements: new. To replace them again, name them"), HaveSuffix("Nothing was changed.\n")))
		Expect(claimsWithReplaceKey()).To(BeEmpty())
	},
		Entry("the replacement of a request that has finished", func() { create(went("old", "Requested", "", 48*time.Hour, "new")) }),
		Entry("that of a requested node which had also drifted", func() { create(went("old", "Drifted", "scaledown-plugin", time.Hour, "new")) }),
		Entry("what has since replaced a replacement", func() {
			create(went("old", "Requested", "", 2*time.Hour, "between"), went("between", "Underutilized", "", time.Hour, "new"))
		}),
		Entry("a node that was launched only once the old one had gone", func() { create(went("old", "Requested", "", 10*time.Second)) }),
	)

	It("takes a node that no request has brought", func() {
		create(went("drifted", "Drifted", "", time.Hour, "new"), went("old", "Requested", "", time.Hour))
		sh.out(command)
		Expect(claimsWithReplaceKey()).To(ConsistOf("new"))
	})

	It("leaves a second round to the nodes' names", func() {
		create(went("old", "Requested", "", time.Hour, "new"))
		sh.out("replace nodeclaim.karpenter.sh/new --yes")
		Expect(claimsWithReplaceKey()).To(ConsistOf("new"))
	})

	It("is refused without the right to read the history", func() {
		mayDo("patcher", []string{"list", "patch"}, "nodepools", "nodeclaims", "nodes", "pods", "poddisruptionbudgets", "leases")
		Eventually(sh.run).WithArguments(command + " --as=patcher").Should(failWith(3, "needs the right to list noderemovals"))
		Expect(claimsWithReplaceKey()).To(BeEmpty())
	})
})
