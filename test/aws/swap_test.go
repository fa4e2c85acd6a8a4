package aws

import (
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// controllerInStatus returns what the plugin says runs the cluster.
func controllerInStatus() (string, error) {
	var status struct{ Controller string }
	err := json.Unmarshal([]byte(kubectl("scaledown status -o json")), &status)
	return status.Controller, err
}

// The steps are those of docs/install.md and docs/upgrade.md.
var _ = It("Swapping the stock provider for the extended one and back replaces no instance", SpecPriority(1), func() {
	start(stock)
	createPool()
	training := startJob(alone, Protected)
	deploy("web", 1, alone)
	ids := settled(2)
	Expect(controllerInStatus()).To(Equal("stock"))

	By("swapping to the extension")
	installAddons()
	kill()
	start(extended)
	Eventually(controllerInStatus).Should(Equal("extension"))
	kubectl("annotate pod %s karpenter.sh/do-not-disrupt-", training.pod)
	kubectl("annotate nodeclaim %s %s=true", claims()[training.instance].Name, apis.ReplaceAnnotationKey)
	Eventually(taintOf(training.instance)).Should(Equal(inventory.Closed))
	expectBlocked(training.instance, apis.ReasonAwaitingCompletion, training.pod)
	training.expectLeftAlone()

	By("going back to stock")
	Expect(kubectl("scaledown cleanup --dry-run")).To(ContainSubstring(training.pod))
	kubectl("annotate pod %s karpenter.sh/do-not-disrupt=true", training.pod)
	kill()
	kubectl("scaledown cleanup")
	start(stock)
	Expect(controllerInStatus()).To(Equal("stock"))
	training.expectLeftAlone()
	Expect(taintOf(training.instance)()).To(Equal(inventory.Open))
	Expect(kubectl("get nodes,nodeclaims -o json")).NotTo(ContainSubstring(apis.ConditionTypeDisruptionBlocked))
	Expect(settled(2)).To(ConsistOf(ids))
	Expect(ec2.Instances()).To(HaveLen(2))

	By("seeing that stock does replace instances")
	training.succeed()
	selectImage(newImage)
	Eventually(ec2.Terminated).Should(ConsistOf(ids))
})
