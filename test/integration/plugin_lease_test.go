package integration

import (
	"context"
	"strconv"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// wipeAnnotations takes all annotations off the pool again and again, as a GitOps tool does with those that Git lacks.
func wipeAnnotations(pool *v1.NodePool, every time.Duration) {
	running, stop := context.WithCancel(ctx)
	wiped := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: pool.Name}}
	var done sync.WaitGroup
	done.Go(func() {
		wait.UntilWithContext(running, func(ctx context.Context) {
			_ = kube.Patch(ctx, wiped, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`)))
		}, every)
	})
	DeferCleanup(func() {
		stop()
		done.Wait()
	})
}

var _ = Describe("The plugin, to tell who runs,", func() {
	var sh *shell
	var pool *v1.NodePool
	BeforeEach(func() {
		sh, pool = newShell(), Pool("gpu", Replicas(2))
		create(pool)
		// Stock knows neither the priority nor the job, and would take b.
		join(NewMachine("gpu", "a", Busy, Busy, Priority(10)), NewMachine("gpu", "b", Working))
	})
	// takenOnStock lets core's own controller shrink the pool, and names all that have then been deleted.
	takenOnStock := func() []string {
		GinkgoHelper()
		stock().reconcile("static.deprovisioning")
		return deleted()
	}

	It("has to, because stock takes another node for a lower replicas", func() {
		scale(pool, 1)
		Expect(takenOnStock()).To(ConsistOf("b"))
	})

	DescribeTable("does not take a tool that wipes annotations for the extension", func(line string, every time.Duration, want OmegaMatcher) {
		keepStatus(pool)
		wipeAnnotations(pool, every)
		result := sh.run(line)
		Expect(takenOnStock()).To(want)
		if result.Code == 0 {
			Expect(deleted()).To(ConsistOf("a"))
			Expect(fresh(pool).Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
		}
	},
		Entry("in remove", "remove a --yes", 100*time.Millisecond, BeEmpty()),
		Entry("in scale", "scale gpu --replicas=1 --yes", 100*time.Millisecond, Or(BeEmpty(), ConsistOf("a"))),
		Entry("in scale, at a slower pace", "scale gpu --replicas=1 --yes", 10*time.Second, Or(BeEmpty(), ConsistOf("a"))),
	)

	DescribeTable("does not take the fresh Lease of an extension that has been swapped for stock", func(line string) {
		storeLease(extensionOf(kwokKind), time.Now())
		Expect(sh.run(line + " --yes --probe-timeout=1s")).To(And(HaveField("Code", 3), HaveField("Err", ContainSubstring("has been silent since"))))
		Expect(sh.sent()).To(HaveEach(HavePrefix("GET ")))
		Expect(takenOnStock()).To(BeEmpty())
	}, Entry(nil, "remove a"), Entry(nil, "scale gpu --replicas=1"))

	It("does not take another provider's extension, or what an earlier one has left", func() {
		announce(extensionOf(otherKind))
		scale(pool, 3)
		join(NewMachine("gpu", "c", atReplicasReported))
		Expect(sh.run("remove a --yes")).To(failWith(3, "the extension has no Lease for NodePool gpu"))
		Expect(sh.field("why", "stock")).To(Equal("true"))
	})

	It("refuses to change anything without the right to read Leases, and says in an answer what it cannot know", func() {
		announceExtension()
		mayDo("blind", []string{"*"}, "nodepools", "nodeclaims", "nodes", "pods", "poddisruptionbudgets", "noderemovals")
		Eventually(sh.run).WithArguments("why --as=blind").Should(HaveField("Code", 0))
		const right = "list leases.coordination.k8s.io in namespace kube-system"
		for _, line := range []string{"remove a -y", "remove a -y --stock", "scale gpu --replicas=1 -y", "replace a -y", "cleanup"} {
			Expect(sh.run(line+" --as=blind")).To(failWith(3, right), line)
			Expect(sh.sent()).To(HaveEach(HavePrefix("GET ")), line)
		}
		for _, line := range []string{"why", "status", "history", "plan gpu --replicas=1", "remove a --dry-run", "replace a --dry-run", "cleanup --dry-run"} {
			Expect(sh.field(line+" --as=blind", "warnings")).To(ContainSubstring(right), line)
		}
		Expect(sh.field("status --as=blind", "controller")).To(Equal(`"unknown"`))
		Expect(sh.field("status --as=blind", "running")).To(Equal("null"))
	})

	It("does not take a Lease that makes no sense for stock, but lets cleanup delete it", func() {
		storeLease(extensionOf(kwokKind), time.Now())
		annotate(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: presence.Namespace, Name: extensionOf(kwokKind).Name()}}, presence.AnnotationKey, "{")
		Expect(sh.run("scale gpu --replicas=1 --yes")).To(failWith(3, "delete that Lease"))
		Expect(sh.out("cleanup")).To(ContainSubstring("Lease kube-system/karpenter-scaledown.karpenter.kwok.sh"))
		Expect(sh.field("status", "warnings")).To(MatchJSON(`[]`))
	})

	DescribeTable("says since when a controller has been silent, and then cleans up in seconds", func(end func(stop func())) {
		Expect(sh.field("status", "running")).To(Equal("false"))
		stop := announceExtension()
		Expect(sh.field("status", "running")).To(Equal("true"))
		Expect(sh.field("status", "silentSince")).To(BeEmpty())

		end(stop)
		since := words.Time(leaseFor(kwokKind).Renewed)
		Expect(sh.field("status", "running")).To(Equal("false"))
		Expect(sh.field("status", "silentSince")).To(Equal(strconv.Quote(since)))
		Expect(sh.out("status")).To(MatchRegexp(`Running: +no, silent since %s`, since))
		Expect(sh.out("why")).To(ContainSubstring("silent since " + since))

		start := time.Now()
		sh.out("cleanup")
		Expect(time.Since(start)).To(BeNumerically("<", 12*time.Second))
		Expect(sh.field("status", "controller")).To(Equal(`"stock"`))
	},
		Entry("one that has stopped", func(stop func()) { stop() }),
		Entry("one that has crashed", func(stop func()) {
			stop()
			Expect(dropLeases(ctx)).To(Succeed())
			storeLease(extensionOf(kwokKind), time.Now().Add(-presence.Duration-2*time.Second))
		}),
	)

	It("finds the extension in a cluster with no NodePool", func() {
		Expect(Wipe(ctx, kube)).To(Succeed())
		announceExtension()
		Expect(sh.field("status", "controller")).To(Equal(`"extension"`))
		Expect(sh.run("cleanup")).To(And(HaveField("Code", 3), HaveField("Err", ContainSubstring("the extension is running"))))
	})
})
