package e2e

import (
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// The steps are those of docs/install.md and docs/upgrade.md.
var _ = It("Swapping stock for the extension and back disrupts nothing", func() {
	startKarpenter()
	ours, stock, err := cluster.FindControllers(ctx, filepath.Join(bin, "karpenter-kwok"), GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	swapTo := func(controller string, meanwhile func()) {
		GinkgoHelper()
		// The plugin is found beside ours.
		defer func() { local.ControllerPath = ours }()
		restartKarpenter(func() {
			meanwhile()
			local.ControllerPath = controller
		})
	}

	By("beginning as a cluster that has only ever had stock")
	swapTo(stock.Path, func() { Expect(Wipe(ctx, kube)).To(Succeed()) })
	m := dynamicPool("batch", 2)
	jobs := []job{startJob(on(m[0]), OnCompletion, Protected), startJob(on(m[1]), OnCompletion, Protected)}
	edit("batch", Budget("100%"))
	Expect(kubectl("scaledown why -o json")).To(ContainSubstring(`"stock": true`))

	swapTo(ours, func() {})
	kubectl("annotate pods --all karpenter.sh/do-not-disrupt-")
	Eventually(nodesThatAre).WithArguments(inventory.Steered).Should(HaveLen(1))

	unprotected := kubectl("scaledown cleanup --dry-run")
	for _, j := range jobs {
		name := j.pods()[0].Name
		Expect(unprotected).To(ContainSubstring(name))
		kubectl("annotate pod %s karpenter.sh/do-not-disrupt=true", name)
	}
	swapTo(stock.Path, func() { kubectl("scaledown cleanup --timeout=1s") })
	Expect(kubectl("scaledown why -o json")).To(ContainSubstring(`"stock": true`))
	// Long enough for stock to find, validate and begin a consolidation.
	Consistently(history.Removed).WithTimeout(45 * time.Second).Should(BeEmpty())
	Expect(history.Launched()).To(HaveLen(len(m)))
	Expect(nodesThatAre(inventory.Open)).To(HaveLen(len(m)))
	Expect(kubectl("get nodes,nodeclaims -o json")).NotTo(ContainSubstring(apis.ConditionTypeDisruptionBlocked))
	Expect(pods()).To(HaveExactElements(beRunning, beRunning))
})
