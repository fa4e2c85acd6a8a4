package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The plugin's scale", func() {
	var sh *shell
	var pool *v1.NodePool
	var first *Machine
	BeforeEach(func() {
		sh, pool = newShell(), Pool("gpu", Replicas(4), ByRack)
		create(pool)
		// Stock would take the idle one first.
		first = NewMachine("gpu", "first", Busy, Priority(10))
		join(first, NewMachine("gpu", "r1", Busy, Rack("r"), Priority(5)), NewMachine("gpu", "r2", Busy, Rack("r"), Priority(5)), NewMachine("gpu", "idle"))
		keepStatus(pool)
	})
	replicas := func() int { return int(*fresh(pool).Spec.Replicas) }

	It("removes the nodes of its plan on stock, once however often it is repeated", func() {
		Expect(sh.field("scale gpu --replicas=1 --dry-run", "remove")).To(MatchJSON(sh.field("scale gpu --replicas=1 --yes", "remove")))
		Expect(deleted()).To(ConsistOf("first", "r1", "r2"))
		Expect(sh.out("scale gpu --replicas=1 --yes")).To(And(ContainSubstring("Node first is already on its way out."), HaveSuffix("Nothing was changed.\n")))
		Expect(sh.run("scale gpu --replicas=1 --yes --wait --timeout=1ms")).To(HaveField("Code", 5))
		Expect(replicas()).To(Equal(1))
	})

	It("is named by plan on stock, which shows the same nodes", func() {
		Expect(sh.out("plan gpu --replicas=3")).To(HaveSuffix("kubectl scale would not follow this order. To follow it, run kubectl scaledown scale gpu --replicas=3.\n"))
		Expect(sh.field("plan gpu --replicas=3", "remove")).To(MatchJSON(sh.field("scale gpu --replicas=3 --dry-run", "remove")))
	})

	It("does not take a silent extension for stock", func() {
		storeLease(extensionOf(kwokKind), time.Now().Add(-time.Hour))
		Expect(sh.run("scale gpu --replicas=3 --yes --probe-timeout=1ms")).To(failWith(3, "the extension has been silent since"))
		Expect(deleted()).To(BeEmpty())
	})

	It("finishes its own fence", func() {
		sh.interruptAt(`"replicas":3}`)
		Expect(sh.run("scale gpu --replicas=3 --yes")).To(failWith(130, "until its fence is lifted"))
		sh.out("scale gpu --replicas=3 --yes")
		Expect(deleted()).To(ConsistOf("first"))
		Expect(replicas()).To(Equal(3))
	})

	It("leaves the removal to the extension where that runs, which can wait for a job", func() {
		bind(first, Pod(OnCompletion))
		Expect(sh.out("plan gpu --replicas=0")).To(ContainSubstring("refuses while on-completion pods run on first."))
		Expect(sh.run("scale gpu --replicas=0 --yes")).To(failWith(3, "a removal on stock Karpenter cannot wait"))

		announceExtension()
		Expect(sh.out("scale gpu --replicas=0 --yes")).To(MatchRegexp(`(?s)WHY.*first .* close and wait .*scaled from 4 to 0 replicas`))
		Expect(deleted()).To(BeEmpty())
		Expect(markedForRemoval()).To(ConsistOf("first", "r1", "r2", "idle"))
	})

	It("gives the order's reason for each node", func() {
		Expect(sh.field("scale gpu --replicas=3 --dry-run", "remove")).To(ContainSubstring("priority 10"))
	})

	It("does not end below its replicas when another removal gets in first", func() {
		announceExtension()
		sh.beforeWrite(marks.RemoveRequestedAnnotationKey, func() { newShell().out("remove idle --yes") })
		Expect(sh.run("scale gpu --replicas=3 --yes")).To(failWith(3, "has changed since it was planned"))
		Expect(replicas()).To(Equal(3))
	})

	DescribeTable("refuses", func(arrange func(), line string, code int, text string) {
		arrange()
		Expect(sh.run(line)).To(failWith(code, text))
		Expect(deleted()).To(BeEmpty())
		Expect(replicas()).To(Equal(4))
	},
		Entry("without a terminal to ask on", func() {}, "scale gpu --replicas=3", 3, "add --yes"),
		Entry("to grow", func() {}, "scale gpu --replicas=5 --yes", 3, "use kubectl scale nodepool gpu --replicas=5"),
		Entry("negative replicas", func() {}, "scale gpu --replicas=-1", 2, "--replicas is -1"),
		Entry("an unknown pool", func() {}, "scale cpu --replicas=1", 4, `no NodePool is named "cpu"`),
		Entry("a dynamic pool", func() { create(Pool("web")) }, "scale web --replicas=1", 3, "is dynamic"),
		Entry("to split a group", func() {
			annotate(pool, apis.AtomicScaleDownAnnotationKey, "true")
			unannotate(pool, apis.AtomicGroupLabelAnnotationKey)
		},
			"scale gpu --replicas=2 --yes", 3, "cannot reach 2 replicas"),
		Entry("a protected node", func() { annotate(first.Node, v1.DoNotDisruptAnnotationKey, "true") }, "scale gpu --replicas=0 --yes", 3, "node first is protected"),
	)
})
