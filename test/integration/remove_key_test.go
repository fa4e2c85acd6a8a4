package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/notices"
	"github.com/karpenter-scaledown/scaledown/internal/core/wiring"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The remove key", func() {
	var pool *v1.NodePool
	var a, b, c *Machine

	// The order would take the idle nodes, c and then d.
	BeforeEach(func() {
		pool = Pool("pool", Replicas(4))
		a, b, c = NewMachine("pool", "a", Busy), NewMachine("pool", "b", Busy), NewMachine("pool", "c")
		create(pool)
		join(a, b, c, NewMachine("pool", "d"))
	})
	mark := func(m *Machine) { annotate(m.Claim, apis.RemoveAnnotationKey, "true") }
	// waitFor has the pool shrink by one for the marked node a, which a protected job keeps.
	waitFor := func() rig {
		GinkgoHelper()
		bind(a, Pod(Named("train"), OnCompletion, Protected))
		mark(a)
		scale(pool, 3)
		r := extended().settle()
		Expect(deleted()).To(BeEmpty())
		Expect(closed()).To(ConsistOf("a"))
		return r
	}
	poolSays := func(text string) OmegaMatcher { return ContainElement(HaveField("Message", ContainSubstring(text))) }

	It("removes nothing by itself, and then its node before one of a higher priority", func() {
		annotate(b.Claim, apis.DeprovisioningPriorityAnnotationKey, "100")
		mark(a)
		r := extended().settle().after(10 * time.Minute)
		Expect(deleted()).To(BeEmpty())
		Expect(newShell().out("plan pool --replicas=3")).To(ContainSubstring("The higher priority of b is passed over for a, because marked nodes go first"))
		scale(pool, 3)
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
		Expect(published(apis.EventScaleDownSelected)).To(ContainElement(HaveSuffix("to 3: marked with karpenter.sh/remove")))
	})

	It("counts though the cache shows only the scale", func() {
		stale := frozenCache()
		mark(a)
		scale(pool, 3)
		Expect(scaleDown(fresh(pool), stale, kube)).To(Succeed())
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("has the pool wait for a protected job, across a restart, where a priority would be passed over", func() {
		r := waitFor()
		Expect(r.says(a)).To(HavePrefix("DoNotDisruptPod: "))
		Expect(fresh(pool).Status.Conditions).To(poolSays("1 that karpenter.sh/remove has marked must wait for do-not-disrupt"))
		r = extended().settle().after(time.Hour)
		Expect(deleted()).To(BeEmpty())
		finish(a.Pods[1])
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("is what plan advises where protection passes a priority over", func() {
		bind(a, Pod(OnCompletion, Protected))
		annotate(a.Claim, apis.DeprovisioningPriorityAnnotationKey, "2147483647")
		announceExtension()
		sh := newShell()
		for _, line := range []string{"plan pool --replicas=3", "scale pool --replicas=3 --dry-run"} {
			Expect(sh.field(line, "warnings")).To(And(
				ContainSubstring("The higher priority of a is passed over for c, because protected nodes go last"),
				ContainSubstring("karpenter.sh/remove=true")), line)
		}
		mark(a)
		Expect(sh.field("plan pool --replicas=3", "warnings")).To(And(
			ContainSubstring("Protection would keep a, which karpenter.sh/remove has marked"), Not(ContainSubstring("passed over"))))
		Expect(sh.run("scale pool --replicas=3 --yes")).To(failWith(3, "node a is protected"))
	})

	It("still takes its node after another has been lost, which is replaced", func() {
		waitFor()
		remove(c.Claim, c.Node)
		r := extended().settle()
		run(newManager(), part[wiring.Provisioning](r))
		Eventually(launched).Should(HaveLen(1))
		finish(a.Pods[1])
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("takes no other node when the one that waits is lost", func() {
		r := waitFor()
		remove(a.Claim, a.Node)
		r.settle()
		Expect(deleted()).To(BeEmpty())
	})

	It("lets the pool choose again once it is taken off", func() {
		r := waitFor().after(5 * time.Second)
		unannotate(a.Claim, apis.RemoveAnnotationKey)
		r.settle()
		Expect(deleted()).To(ConsistOf("c"))
		Expect(closed()).To(BeEmpty())
		Expect(markedForRemoval()).To(BeEmpty())
	})

	It("is taken back by a rise in replicas, and counts again at the next fall", func() {
		r := waitFor()
		scale(pool, 4)
		r.settle()
		Expect(closed()).To(BeEmpty())
		Expect(published(apis.EventRemoveTakenBack)).To(ConsistOf(ContainSubstring("the removal that karpenter.sh/remove asked for a.")))
		finish(a.Pods[1])
		r.settle()
		Expect(deleted()).To(BeEmpty())
		scale(pool, 3)
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("takes only as many marked nodes as replicas falls by, one at a time under the cap", func() {
		mark(a)
		mark(b)
		annotate(b.Claim, apis.DeprovisioningPriorityAnnotationKey, "1")
		scale(pool, 3)
		r := extended(cappedAt(1)).settle()
		Expect(deleted()).To(ConsistOf("b"))
		r.terminate(b).settle()
		Expect(deleted()).To(BeEmpty())
		scale(pool, 1)
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
		r.terminate(a).settle()
		Expect(deleted()).To(ConsistOf("c"))
	})

	It("does not take a spare node for a fall in replicas", func() {
		mark(a)
		r := extended().settle()
		join(NewMachine("pool", "spare", NotReady))
		r.settle()
		Expect(deleted()).To(ConsistOf("spare"))
		scale(pool, 3)
		r.settle()
		Expect(deleted()).To(ConsistOf("spare", "a"))
	})

	It("takes the replacement of a marked node that drift is replacing", func() {
		mark(a)
		annotate(b.Claim, apis.DeprovisioningPriorityAnnotationKey, "1")
		a.Claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted)
		Expect(kube.Status().Update(ctx, a.Claim)).To(Succeed())
		r := extended().settle()
		Expect(r.chosen()).To(ConsistOf("a"))
		Expect(launched()).To(HaveLen(1))
		scale(pool, 3)
		r.synced().reconcile("static.deprovisioning")
		Expect(launched()).To(BeEmpty())
		Expect(deleted()).To(BeEmpty())
	})

	It("on one member takes the whole group, and no node until that fits", func() {
		change(pool, ByRack)
		for _, m := range []*Machine{a, b} {
			patch(m.Node, `{"metadata":{"labels":{%q:"x"}}}`, RackLabel)
		}
		bind(b, Pod(OnCompletion))
		mark(a)
		scale(pool, 3)
		r := extended().settle()
		Expect(deleted()).To(BeEmpty())
		Expect(fresh(pool).Status.Conditions).To(poolSays("group example.com/rack=x, which karpenter.sh/remove has marked, does not fit"))
		Expect(fresh(pool).Status.Conditions).To(poolSays("set replicas to 4 or more, or to 2"))

		scale(pool, 2)
		r.settle()
		Expect(closed()).To(ConsistOf("a", "b"))
		remove(c.Claim, c.Node)
		join(member("new"))
		finish(b.Pods[1])
		extended().settle()
		Expect(deleted()).To(ConsistOf("a", "b"))
	})

	It("with an unusable value gets one Warning, and keeps every node until it is corrected", Label("wayout:correctMark"), func() {
		annotate(a.Claim, apis.RemoveAnnotationKey, "yes")
		run(newManager(), notices.NewController(keys.Reader{}, recorder))
		scale(pool, 3)
		r := extended().settle()
		Expect(deleted()).To(BeEmpty())
		Expect(r.says(a)).To(HavePrefix("InvalidConfiguration: "))
		Expect(fresh(pool).Status.Conditions).To(poolSays("a node's karpenter.sh/remove is unusable"))
		r.expectAdvice("a", "correctMark")
		Eventually(warned).Should(ConsistOf(HavePrefix(`NodeClaim/a: karpenter.sh/remove is "yes", but must be`)))
		mark(a)
		r.settle()
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("is ignored in a pool's template, and in a dynamic pool, with a note", func() {
		patch(pool, `{"spec":{"replicas":3,"template":{"metadata":{"annotations":{%q:"true"}}}}}`, apis.RemoveAnnotationKey)
		create(Pool("web"))
		join(NewMachine("web", "w", Busy, OnClaim(apis.RemoveAnnotationKey, "true")))
		mark(a)
		extended().settle()
		Expect(deleted()).To(ConsistOf("c"))
		Expect(newShell().out("why a")).To(ContainSubstring("karpenter.sh/remove is in spec.template"))
		Expect(newShell().out("why w")).To(ContainSubstring("karpenter.sh/remove is read only in a static pool"))
	})

	It("leaves remove to take the node that it names", func() {
		mark(a)
		mark(b)
		r := extended().settle()
		newShell().out("remove b d --yes")
		r.settle()
		Expect(deleted()).To(ConsistOf("b", "d"))
	})

	It("needs the extension beside the companion, but for the plugin's scale", func() {
		mark(a)
		announceCompanion(marks.Companion{})
		keepStatus(pool)
		sh := newShell()
		Expect(sh.out("why a")).To(ContainSubstring("karpenter.sh/remove has no effect: it needs the extension"))
		Expect(sh.out("cleanup --dry-run")).To(ContainSubstring("Stock Karpenter ignores karpenter.sh/remove"))
		sh.out("scale pool --replicas=3 --yes")
		Expect(deleted()).To(ConsistOf("a"))
	})
})

var _ = It("Plan warns of the marks that a killed remove has left", func() {
	pool, marked := Pool("pool", Replicas(2)), NewMachine("pool", "marked", Busy)
	create(pool)
	join(marked, NewMachine("pool", "idle"))
	patch(marked.Claim, "%s", marks.RequestPatch(marked.Claim, &marks.Request{Replicas: 1, Generation: pool.Generation + 1, Pool: pool.UID}))
	announceExtension()
	Expect(newShell().field("plan pool --replicas=1", "warnings")).To(ContainSubstring("still runs or was killed has named marked"))
})
