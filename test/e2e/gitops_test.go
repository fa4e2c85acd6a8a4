package e2e

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// repeatForSpec calls a function in the background, again and again until the spec ends.
func repeatForSpec(period time.Duration, round func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, round, period) })
	DeferCleanup(func() {
		stop()
		running.Wait()
	})
}

var toldDeadline = regexp.MustCompile(`waits for this pod to end until (\S+);`)

// deadline waits until an event has told the Job's pod one.
func (j job) deadline() time.Time {
	GinkgoHelper()
	var told []string
	Eventually(events(apis.EventAwaitingCompletion)).Should(ContainElement(
		And(HavePrefix("Pod/%s", j.Name), MatchRegexp(toldDeadline.String())), &told))
	return lo.Must(time.Parse(time.RFC3339, toldDeadline.FindStringSubmatch(told[0])[1]))
}

var _ = Describe("Beside a tool that wipes annotations,", func() {
	DescribeTable("stock gives up the named node or none, for", func(command string, mustRefuse bool) {
		startStock()
		m := staticPool(2)
		named, other := m[0], m[1]
		// Stock would take the node with fewer pods.
		place(named)
		place(named)
		training := startJob(on(other), OnCompletion)
		kubectl("annotate nodeclaim %s %s=10", named.claim, apis.DeprovisioningPriorityAnnotationKey)
		specOfPool := func() string { return kubectl("get nodepool pool -o jsonpath={.spec}") }
		before := specOfPool()
		// The next round makes up for one that fails.
		repeatForSpec(2*time.Second, func(ctx context.Context) { _, _ = WipeAnnotations(ctx, kube, &v1.NodePoolList{}) })

		output, err := local.Kubectl(ctx, nil, strings.Fields("scaledown "+strings.ReplaceAll(command, "NODE", named.node))...)
		Consistently(history.Removed, 5*time.Second).ShouldNot(ContainElement(other.claim), output)
		if mustRefuse {
			Expect(err).To(MatchError(ContainSubstring("exit status 3")), output)
		}
		if err == nil {
			expectGone(named)
			Expect(specOfPool()).To(Equal(strings.Replace(before, `"replicas":2`, `"replicas":1`, 1)))
		} else {
			Expect(history.Removed()).To(BeEmpty(), output)
			Expect(specOfPool()).To(Equal(before), output)
		}
		Expect(history.Launched()).To(HaveLen(len(m)))
		training.succeed()
	},
		Entry("remove", "remove NODE --yes", true),
		Entry("scale", "scale pool --replicas=1 --yes", false),
		Entry("remove --stock", longVariant, "remove NODE --yes --stock", false),
	)

	// wipeNodes takes its turn while the controller runs, or else while that is down.
	wipeNodes := func(down bool) {
		GinkgoHelper()
		wipe := func() { Expect(WipeAnnotations(ctx, kube, &corev1.NodeList{}, KWOKNodeKey)).NotTo(BeZero()) }
		if down {
			restartKarpenter(wipe)
		} else {
			wipe()
		}
	}
	upOrDown := []TableEntry{Entry("while the controller runs", false), Entry("while the controller is down", longVariant, true)}

	DescribeTable("a deadline stands, though the Node is wiped", func(down bool) {
		startKarpenter()
		m := staticPool(1)[0]
		endless := startJob(on(m), OnCompletion)
		edit("pool", Replicas(0))
		expectClosed(m)
		// The wait is set well after the closing, so the taint's time alone would give too early a deadline.
		Eventually(time.Now).Should(BeTemporally(">", time.Now().Add(15*time.Second)))
		edit("pool", Key(apis.MaxCompletionWaitAnnotationKey, "20s"))
		deadline := endless.deadline()
		haveDeadline := ConsistOf(HaveField("Closure", And(Not(BeNil()), HaveField("Deadline", And(
			Not(BeNil()), HaveField("Time", BeTemporally("==", deadline)))))))
		if down {
			Eventually(records).Should(ConsistOf(HaveField("Spec.Nodes", haveDeadline)))
		}

		wipeNodes(down)
		Eventually(endless.pods).WithPolling(200 * time.Millisecond).ShouldNot(ConsistOf(beRunning))
		Expect(time.Now()).To(BeTemporally(">=", deadline), "the job was evicted before the time that it was told")
		expectGone(m)
		Expect(recordOf(m, v1alpha1.PhaseRemoved).Spec.Nodes).To(haveDeadline)
	}, upOrDown)

	DescribeTable("our cordon is lifted, though the Node is wiped", func(down bool) {
		startKarpenter()
		m := staticPool(1)[0]
		// For the DaemonSet's sake the node is closed by a cordon.
		create(DaemonSet("agent"))
		expectRunning("agent", 1)
		startJob(on(m), OnCompletion)
		edit("pool", Replicas(0))
		Eventually(nodeOf).WithArguments(m).Should(HaveField("Spec.Unschedulable", true))
		if down {
			recordOf(m, v1alpha1.PhaseWaiting)
		}

		wipeNodes(down)
		edit("pool", Replicas(1))
		Eventually(nodeOf, "30s").WithArguments(m).Should(HaveField("Spec", And(HaveField("Unschedulable", false), HaveField("Taints", BeEmpty()))))
		Expect(history.Launched()).To(HaveLen(1))
	}, upOrDown)
})
