package aws

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = It("A surge moves a single replica to the new AMI, past its PDB and with no gap", SpecPriority(1), func() {
	installAddons("--set=rbac.surgeBeforeEvicting=true")
	start(extended, "SURGE_BEFORE_EVICTING=true")
	createPool()
	// The successor starts slowly, so that the crash falls into the surge.
	Expect(kube.Create(ctx, DeploymentOf("api", 1, Surging, Annotated(StartTimeKey, "40s")))).To(Succeed())
	Expect(kube.Create(ctx, SinglePDB("api", MinAvailable("1")))).To(Succeed())
	first := readyPods("api", 1)[0]
	old := settled(1)[0]
	api := NewAppHistory("api", 1)
	follow(&corev1.Pod{}, api.Observe)

	selectImage(newImage)
	Eventually(pods).Should(ConsistOf(
		HaveField("Annotations", HaveKey(marks.SurgeReleasedAnnotationKey)),
		And(HaveField("Spec.NodeName", Not(BeElementOf("", old))), Not(beReady)),
	))
	Expect(kubectl("scaledown why %s", old)).To(ContainSubstring(string(apis.ReasonAwaitingSuccessor)))
	crash()

	Eventually(ec2.Terminated).Should(ConsistOf(old))
	Expect(settled(1)).To(ConsistOf(readyPods("api", 1)[0].Spec.NodeName))
	Expect(api.FewestReady()).To(Equal(1))
	Expect(ec2.Instances()).To(ConsistOf(HaveField("ID", old), HaveField("Image", newImage)))
	Expect(recordOf(old).Status.Pods).To(ConsistOf(And(HaveField("Name", first.Name), HaveField("Evicted", true))))
})
