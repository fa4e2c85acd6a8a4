package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = It("Under --rank-all-nodes, a Deployment that shrinks empties whole nodes by the order", func() {
	startKarpenter("--rank-all-nodes", "--feature-gates=PodDeletionCostManagement=true")
	nodes := dynamicPool("pool", 3)
	kubectl("annotate nodeclaim %s %s=-1", nodes[1].claim, apis.DeprovisioningPriorityAnnotationKey)
	runApp("web", 9, CPU("1"))
	Eventually(podsOf("web")).Should(HaveEach(HaveField("Annotations", HaveKey(marks.NodeRankAnnotationKey))))
	kubectl("scale deployment web --replicas=3")
	Eventually(podsOf("web")).Should(And(HaveLen(3), HaveEach(HaveField("Spec.NodeName", nodes[1].node))))
})
