package aws

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = It("A static pool terminates the instance of the highest priority, although that is busy and the others are empty", func() {
	startExtension()
	createPool(Replicas(3))
	ids := settled(3)
	chosen := ids[1]
	web := deploy("web", 1, on(chosen))[0]
	// The budget holds the drain, so that the crash falls into it.
	Expect(kube.Create(ctx, PDB("web", "web"))).To(Succeed())
	kubectl("annotate node %s %s=100", chosen, apis.DeprovisioningPriorityAnnotationKey)
	Expect(kubectl("scaledown plan pool --replicas=2")).To(MatchRegexp(`%s .*priority 100`, chosen))

	kubectl("scale nodepool pool --replicas=2")
	expectDraining(chosen)
	crash()
	expectBlocked(chosen, apis.ReasonPodDisruptionBudget, "default/web")
	Expect(ec2.Terminated()).To(BeEmpty())
	kubectl("delete pdb web")

	Expect(settled(2)).To(ConsistOf(ids[0], ids[2]))
	Expect(ec2.Terminated()).To(ConsistOf(chosen))
	Expect(recordOf(chosen)).To(And(
		HaveField("Spec.Cause", "ScaledDown"), HaveField("Spec.NodeClassKind", "EC2NodeClass.karpenter.k8s.aws"),
		HaveField("Spec.Why", ContainSubstring("priority 100")),
		HaveField("Spec.Nodes", ConsistOf(And(
			HaveField("Zone", zoneA), HaveField("InstanceType", small), HaveField("CapacityType", "on-demand"),
			HaveField("PricePerHour", WithTransform(parsePrice, BeNumerically("~", smallPrice, 1e-6))),
		))),
		HaveField("Status.Pods", ConsistOf(And(HaveField("Name", web.Name), HaveField("Evicted", true)))),
	))
})
