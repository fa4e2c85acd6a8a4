package integration

import (
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// answerProbes runs the one controller that shows the plugin that the extension is there.
func answerProbes() { renewLease(config, extensionOf(kwokKind)) }

var _ = Describe("The plugin's remove", func() {
	var sh *shell
	var pool *v1.NodePool
	var a, b *Machine
	BeforeEach(func() {
		sh, pool = newShell(), Pool("gpu", Replicas(4))
		create(pool)
		// The order would take the idle ones.
		a, b = NewMachine("gpu", "a", Busy), NewMachine("gpu", "b", Busy)
		join(a, b, NewMachine("gpu", "c"), NewMachine("gpu", "d"))
	})
	replicas := func() int { return int(*fresh(pool).Spec.Replicas) }
	expectUntouched := func() {
		GinkgoHelper()
		Expect(replicas()).To(Equal(4))
		Expect(fresh(pool).Annotations).NotTo(Or(HaveKey(marks.RemoveNextAnnotationKey), HaveKey(marks.ProbeAnnotationKey)))
	}

	Context("with the extension running", func() {
		BeforeEach(answerProbes)

		It("has exactly the named nodes removed, and shrinks the pool once however often it is repeated", func() {
			Expect(sh.out("remove a b a --yes")).To(HaveSuffix("NodePool gpu scaled from 4 to 2 replicas.\n"))
			Expect(deleted()).To(BeEmpty())
			const noChange = "Node a is already on its way out.\nNode b is already on its way out.\nNothing was changed.\n"
			Expect(sh.out("remove a b --yes")).To(Equal(noChange))

			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(deleted()).To(ConsistOf("a", "b"))
			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(sh.out("remove a b --yes")).To(Equal(noChange))

			remove(a.Claim, a.Node)
			Expect(sh.run("remove a b c --yes")).To(failWith(4, "named a: already gone, or misspelled; nothing was changed"))
			Expect(sh.out("remove a --yes --wait --ignore-not-found")).To(Equal("Node a does not exist.\nNothing was changed.\n"))
			Expect(replicas()).To(Equal(2))
		})

		It("has recorded the request on each NodeClaim when it returns, even if the API server went away in between", func() {
			var tries atomic.Int32
			sh.onRequest(func(request *http.Request, body string) {
				if strings.Contains(body, marks.RemoveRequestedAnnotationKey) && tries.Add(1) <= 2 {
					sh.server.CloseClientConnections()
					<-request.Context().Done()
				}
			})
			Expect(sh.out("remove a b --yes")).To(HaveSuffix("scaled from 4 to 2 replicas.\n"))
			Expect([]*v1.NodeClaim{fresh(a.Claim), fresh(b.Claim)}).To(HaveEach(HaveField("Annotations", HaveKey(marks.RemoveRequestedAnnotationKey))))
		})

		It("adds to a request that is still open", func() {
			sh.out("remove a --yes")
			Expect(sh.field("remove a b --yes", "replicas")).To(MatchJSON(`{"before": 3, "after": 2}`))
			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(deleted()).To(ConsistOf("a", "b"))
		})

		It("shrinks the pool once when it is interrupted at its write and repeated", func() {
			sh.interruptAt("replicas")
			Expect(sh.run("remove a --yes")).To(failWith(130, "safe to repeat"))
			sh.out("remove a --yes")
			Expect(replicas()).To(Equal(3))
			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(deleted()).To(ConsistOf("a"))
		})

		It("plans again when another request gets in first", func() {
			sh.beforeWrite("replicas", func() {
				patch(pool, `{"metadata":{"annotations":{%q:%q}},"spec":{"replicas":3}}`, marks.RemoveNextAnnotationKey, b.Claim.UID)
			})
			sh.out("remove a --yes")
			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(deleted()).To(ConsistOf("a", "b"))
		})

		It("gives up when a scale gets in first", func() {
			sh.beforeWrite("replicas", func() { scale(pool, 3) })
			Expect(sh.run("remove a --yes")).To(failWith(3, "has 4 nodes to keep but replicas is 3"))
			Expect(fresh(pool).Annotations).NotTo(HaveKey(marks.RemoveNextAnnotationKey))
		})

		It("keeps a node that has become protected since it was confirmed", func() {
			sh.beforeWrite(marks.ProbeAnnotationKey, func() { bind(a, Pod(Protected)) })
			Expect(sh.run("remove a b --yes")).To(failWith(3, "node a is protected"))
			expectUntouched()
		})

		It("keeps a node that has taken the name of the one that was confirmed", func() {
			sh.beforeWrite(marks.ProbeAnnotationKey, func() {
				remove(a.Claim, a.Node)
				join(NewMachine("gpu", "a"))
			})
			Expect(sh.run("remove a --yes")).To(failWith(3, "changed since they were confirmed"))
			expectUntouched()
		})

		It("waits until the nodes are gone, the time is up, or the request is taken back", func() {
			result := sh.run("remove a --yes --wait --timeout=1ms")
			Expect(result).To(And(HaveField("Code", 5), HaveField("Err", ContainSubstring("still there after 1ms: a; the removal goes on"))))
			whileWaiting := func(act func()) {
				sh.onRequest(func(request *http.Request, _ string) {
					if request.URL.Query().Has("labelSelector") {
						act()
					}
				})
			}
			whileWaiting(func() { remove(a.Claim, a.Node) })
			Expect(sh.run("remove a --wait")).To(And(HaveField("Code", 0), HaveField("Err", "The nodes are gone.\n")))
			whileWaiting(func() {
				patch(pool, `{"metadata":{"annotations":{%q:null}},"spec":{"replicas":3}}`, marks.RemoveNextAnnotationKey)
			})
			Expect(sh.run("remove b --yes --wait")).To(And(HaveField("Code", 1), HaveField("Err", ContainSubstring("node b stays"))))
		})
	})

	It("refuses where the extension does not answer, and leaves no probe", func() {
		Expect(sh.run("remove a --yes --probe-timeout=300ms")).To(failWith(3, "the extension did not answer for NodePool gpu"))
		Expect(sh.run("remove a --dry-run")).To(failWith(3, "stock Karpenter would choose"))
		expectUntouched()
	})

	It("does not take another probe's withdrawal for an answer", func() {
		looks := 0
		sh.onRequest(func(request *http.Request, _ string) {
			if strings.HasSuffix(request.URL.Path, "/nodepools") {
				switch looks++; looks {
				case 2:
					annotate(pool, marks.ProbeAnnotationKey, "another")
				case 3:
					unannotate(pool, marks.ProbeAnnotationKey)
				}
			}
		})
		Expect(sh.run("remove a --yes --probe-timeout=1500ms")).To(failWith(3, "did not answer"))
		expectUntouched()
	})

	It("takes its probe back on Ctrl-C", func() {
		sh.onRequest(func(*http.Request, string) {
			if fresh(pool).Annotations[marks.ProbeAnnotationKey] != "" {
				sh.interrupt()
			}
		})
		Expect(sh.run("remove a --yes")).To(failWith(130, "interrupted"))
		expectUntouched()
	})

	grouped := func() {
		annotate(pool, apis.AtomicGroupLabelAnnotationKey, RackLabel)
		for _, m := range []*Machine{a, b} {
			patch(m.Node, `{"metadata":{"labels":{%q:"x"}}}`, RackLabel)
		}
	}
	DescribeTable("refuses, and writes nothing", func(arrange func(), args, want string) {
		arrange()
		Expect(sh.run("remove " + args)).To(failWith(3, want))
		Expect(sh.sent()).To(HaveEach(HavePrefix("GET ")))
	},
		Entry("without a terminal", func() {}, "a", "add --yes"),
		Entry("a dynamic pool", func() { create(Pool("web")); join(NewMachine("web", "w")) }, "w -y", "NodePool web is dynamic"),
		Entry("two pools", func() { create(Pool("cpu", Replicas(1))); join(NewMachine("cpu", "w")) }, "a w -y", "NodePools gpu, cpu"),
		Entry("a foreign node", func() { create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w"}}) }, "a w -y", "no NodePool manages node w"),
		Entry("a protected node", func() { annotate(b.Node, v1.DoNotDisruptAnnotationKey, "true") }, "a b -y", "node b is protected; first remove"),
		Entry("a protected pod", func() { bind(a, Pod(Named("db"), Protected)) }, "a -y", "on pod default/db"),
		Entry("part of a group", grouped, "a -y", "goes only as a whole; also name b"),
		Entry("a group above the cap", func() {
			grouped()
			annotate(pool, marks.SettingsAnnotationKey, `{"maxScaleDownParallelism":1}`)
		}, "a b -y", "raise --max-scale-down-parallelism, 1,"),
		Entry("an unusable group key", func() { annotate(pool, apis.AtomicScaleDownAnnotationKey, "maybe") }, "a -y", `is "maybe"`),
		Entry("a node that drift is replacing", func() { join(NewMachine("gpu", "old", Condition(v1.ConditionTypeDisruptionReason))) }, "old -y", "already replacing node old"),
		Entry("a pool that is growing", func() { scale(pool, 5) }, "a -y", "kubectl scale nodepool gpu --replicas=4"),
		Entry("a request that was overtaken", func() { annotate(pool, marks.RemoveNextAnnotationKey, string(a.Claim.UID)) }, "a -y", "has 3 nodes to keep but replicas is 4"),
	)
})
