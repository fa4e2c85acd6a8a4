package aws

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = DescribeTable("Without capacity a drifted instance stays and says why, and is replaced once there is some", func(lastError string, options ...PoolOption) {
	startExtension()
	createPool(options...)
	web := deploy("web", 1)[0]
	old := settled(1)[0]

	ec2.shim.full.Store(true)
	selectImage(newImage)
	expectBlocked(old, apis.ReasonReplacementFailing, lastError)
	Consistently(pods).Should(ConsistOf(And(HaveField("UID", web.UID), beReady)))
	Expect(kubectl("scaledown why %s", old)).To(And(ContainSubstring(string(apis.ReasonReplacementFailing)), ContainSubstring(lastError)))
	Expect(ec2.Instances()).To(ConsistOf(And(HaveField("ID", old), HaveField("State", "running"))))

	// The crash also makes the provider forget which offerings it shuns.
	ec2.shim.full.Store(false)
	crash()
	Eventually(ec2.Terminated).Should(ConsistOf(old))
	Expect(settled(1)).To(ConsistOf(readyPods("web", 1)[0].Spec.NodeName))
	Expect(ec2.Running()).To(ConsistOf(HaveField("Image", newImage)))
	Expect(recordOf(old).Spec.Cause).To(Equal("Drifted"))
},
	Entry("in a dynamic pool", noCapacity),
	// Core goes on launching for a static pool, and the provider refuses the later tries without asking EC2.
	Entry("in a static pool", "all requested instance types were unavailable", Replicas(1)),
)
