package e2e

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func pauseByCommand() {
	GinkgoHelper()
	Expect(kubectl("scaledown pause --reason=fire")).To(ContainSubstring("No drain is under way."))
}

func pauseByManifest() {
	GinkgoHelper()
	manifest := `{apiVersion: ` + v1alpha1.GroupVersion.String() + `, kind: DisruptionPause, metadata: {name: incident}, spec: {reason: fire}}`
	output, err := local.Kubectl(ctx, strings.NewReader("---\n"+manifest), "apply", "-f", "-")
	Expect(err).NotTo(HaveOccurred(), output)
	kubectl("wait disruptionpause/incident --for=jsonpath={.status.seenBy}")
}

var _ = DescribeTable("A pause stops a replacement that boots and a job's deadline, through kill -9", SpecPriority(2),
	func(kind poolKind, pause func()) {
		const wait = 35 * time.Second
		startKarpenter()
		nodes := poolOf(kind, 2, Key(apis.MaxCompletionWaitAnnotationKey, wait.String()))
		working, plain := nodes[0], nodes[1]
		occupy(nodes)
		j := startJob(on(working), OnCompletion)
		bootIn(15 * time.Second)
		edit("pool", NewTemplate, Budget("100%"))
		expectClosed(working)
		Eventually(history.Launched).WithPolling(100 * time.Millisecond).Should(HaveLen(3))

		pause()
		deadline := inventory.TaintStateOf(nodeOf(working)).Closure.Deadline
		if kind == staticKind {
			kubectl("scale nodepool pool --replicas=1")
		}
		settled("pool", 3)
		crash()
		expectBlocked(plain, apis.ReasonPaused, `for "fire"`)
		Consistently(history.Removed, max(0, time.Until(deadline))+loopTime).Should(BeEmpty())
		Expect(j.pods()).To(ConsistOf(beRunning))
		Expect(nodesThatAre(inventory.Closed)).To(ConsistOf(working.node))
		Expect(kubectl("scaledown status")).To(HavePrefix("PAUSED: "))

		bootIn(0)
		kubectl("scaledown resume")
		Consistently(j.pods, 5*time.Second).Should(ConsistOf(beRunning), "the job has the rest of its wait")
		expectGone(nodes...)
	},
	Entry("in a static pool, by the command", staticKind, pauseByCommand),
	Entry("in a dynamic pool, by the command", longRollout, dynamicKind, pauseByCommand),
	Entry("in a dynamic pool, by kubectl apply", longRollout, dynamicKind, pauseByManifest),
)

var _ = DescribeTable("replace --now takes one node past a budget of 0 and a window, and the others then keep to the rate through kill -9",
	longRollout, func(kind poolKind) {
		const span = time.Minute
		startKarpenter()
		nodes := poolOf(kind, 3, RolloutWindow(leapDay), Rate("1/"+span.String()))
		occupy(nodes)
		bootIn(3 * time.Second)
		edit("pool", NewTemplate)
		expectBlocked(nodes[1], apis.ReasonOutsideWindow)

		kubectl("scaledown replace %s --now --yes", nodes[0].node)
		Eventually(history.Removed).WithPolling(100 * time.Millisecond).Should(ConsistOf(nodes[0].claim))
		last := time.Now()
		expectGone(nodes[0])
		edit("pool", RolloutWindow("* * * * * for 2m"), Budget("100%"))
		expectBlocked(nodes[1], apis.ReasonRateLimitReached, "1/1m")
		crash()
		for removed := 2; removed <= len(nodes); removed++ {
			Eventually(history.Removed).WithPolling(100 * time.Millisecond).Should(HaveLen(removed))
			Expect(time.Since(last)).To(BeNumerically(">=", span-watchLag))
			last = time.Now()
		}
		expectRunning("web", len(nodes))
	}, inBothKinds)
