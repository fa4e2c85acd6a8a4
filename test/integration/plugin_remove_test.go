package integration

import (
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	clocktesting "k8s.io/utils/clock/testing"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	removecommand "github.com/karpenter-scaledown/scaledown/internal/plugin/remove"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// markForRemoval gives a node the mark of a remove that leaves the pool as given.
func markForRemoval(m *Machine, pool *v1.NodePool) {
	GinkgoHelper()
	patch(m.Claim, "%s", marks.RequestPatch(m.Claim, marks.RequestFor(pool, "another")))
}

func markedForRemoval() []string {
	return lo.FilterMap(claims(), func(claim v1.NodeClaim, _ int) (string, bool) {
		return claim.Name, lo.HasKey(claim.Annotations, marks.RemoveRequestedAnnotationKey)
	})
}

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
		Expect(markedForRemoval()).To(BeEmpty())
	}
	expectRemoved := func(names ...string) {
		GinkgoHelper()
		Expect(replicas()).To(Equal(4 - len(names)))
		Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
		Expect(deleted()).To(ConsistOf(names))
	}
	lowers := func(request *http.Request, body string) bool {
		return request.Method == http.MethodPatch && strings.Contains(body, `"spec"`)
	}
	beforeLowering := func(act func()) { sh.beforeWrite(`"spec"`, act) }
	hangUp := func(request *http.Request) {
		sh.server.CloseClientConnections()
		<-request.Context().Done()
	}

	Context("with the extension running", func() {
		var stopExtension func()
		BeforeEach(func() { stopExtension = announceExtension() })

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

		It("marks the nodes before it lowers replicas, says who asked, and writes no annotation on the pool", func() {
			beforeLowering(func() {
				Expect(markedForRemoval()).To(ConsistOf("a", "b"))
				Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
				Expect(deleted()).To(BeEmpty())
			})
			mayDo("alice", []string{"*"}, "*")
			Eventually(sh.run).WithArguments("remove a b --yes --as=alice").Should(HaveField("Code", 0))
			want, made := marks.RequestFor(fresh(pool), "alice"), lo.Must(marks.RequestOf(fresh(a.Claim)))
			Expect(made.At).To(BeTemporally("~", time.Now(), time.Minute))
			want.At = made.At
			Expect(made).To(Equal(want))
			Expect(fresh(pool).Annotations).To(BeEmpty())
			Expect(slices.Concat(fresh(pool).ManagedFields, fresh(a.Claim).ManagedFields)).To(HaveEach(HaveField("Manager", Not(HavePrefix("kubectl")))))
			expectRemoved("a", "b")
		})

		It("does not take its own last write for GitOps", func() {
			sh.out("remove a --yes")
			Expect(sh.field("remove b --dry-run", "warnings")).To(MatchJSON(`[]`))
		})

		It("takes its marks off if it may not lower replicas", func() {
			mayDo("marker", []string{"list", "patch"}, "nodeclaims")
			mayDo("viewer", []string{"list", "get"}, "*")
			patch(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "viewer"}}, `{"subjects":[{"kind":"User","name":"marker"}]}`)
			Eventually(sh.run).WithArguments("remove a b --yes --as=marker").Should(failWith(1, `cannot patch resource "nodepools"`))
			Expect(sh.sent()).To(ContainElements("PATCH a", "PATCH b"))
			expectUntouched()
		})

		It("takes its marks off if one cannot be written", func() {
			sh.onRequest(func(request *http.Request, _ string) {
				if request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/b") {
					request.URL.RawQuery = "dryRun=nonsense"
				}
			})
			Expect(sh.run("remove a b --yes")).To(And(failWith(1, "marking nodeclaim b"), failWith(1, "nothing was changed")))
			expectUntouched()
		})

		It("takes its marks off on Ctrl-C", func() {
			sh.beforeWrite(marks.RemoveRequestedAnnotationKey, func() { sh.interrupt() })
			Expect(sh.run("remove a b --yes")).To(failWith(130, "safe to repeat"))
			expectUntouched()
		})

		It("lets the write that lowers replicas finish on Ctrl-C, and says so", func() {
			beforeLowering(func() { sh.interrupt() })
			Expect(sh.out("remove a --yes")).To(HaveSuffix("scaled from 4 to 3 replicas.\n"))
			expectRemoved("a")
		})

		DescribeTable("lowers replicas once when that write gets no answer", func(lands bool) {
			sh.onRequest(func(request *http.Request, body string) {
				if lowers(request, body) {
					if sh.before = nil; lands {
						patch(pool, "%s", body)
					}
					hangUp(request)
				}
			})
			Expect(sh.out("remove a b --yes")).To(HaveSuffix("scaled from 4 to 2 replicas.\n"))
			expectRemoved("a", "b")
		}, Entry("and has landed", true), Entry("and is lost", false))

		It("keeps its marks for a write that may still land", func() {
			var late string
			sh.onRequest(func(request *http.Request, body string) {
				if lowers(request, body) {
					late = body
					sh.interrupt()
					hangUp(request)
				}
			})
			Expect(sh.run("remove a --yes")).To(failWith(130, "may still land"))
			patch(pool, "%s", late)
			Expect(sh.out("remove a --yes")).To(HaveSuffix("Nothing was changed.\n"))
			expectRemoved("a")
		})

		It("gives no effect to the marks of a command that was killed, and finishes that when it is repeated", func() {
			markForRemoval(b, cluster.Scaled(fresh(pool), 3))
			for _, line := range []string{"remove a --dry-run", "remove a --yes", "remove a b --yes"} {
				Expect(sh.run(line)).To(failWith(3, "or was killed, has marked b"), line)
			}
			Expect(replicas()).To(Equal(4))
			sh.out("remove b --yes")
			expectRemoved("b")
		})

		It("backs off from a command that marks at the same moment", func() {
			sh.beforeWrite(marks.RemoveRequestedAnnotationKey, func() { markForRemoval(b, cluster.Scaled(fresh(pool), 3)) })
			Expect(sh.run("remove a --yes")).To(failWith(3, "has marked b"))
			Expect(markedForRemoval()).To(ConsistOf("b"))
			Expect(replicas()).To(Equal(4))
		})

		It("leaves the marks alone when the same command gets in first", func() {
			beforeLowering(func() { newShell().out("remove a --yes") })
			sh.out("remove a --yes")
			expectRemoved("a")
		})

		It("marks anew when the pool's spec changes in between", func() {
			beforeLowering(func() { change(pool, NodeLimit(9)) })
			sh.out("remove a --yes")
			Expect(marks.RequestOf(fresh(a.Claim))).To(HaveField("Generation", fresh(pool).Generation))
			expectRemoved("a")
		})

		It("puts back a mark that is taken away just as it lowers replicas", func() {
			beforeLowering(func() { unannotate(a.Claim, marks.RemoveRequestedAnnotationKey) })
			sh.out("remove a --yes")
			expectRemoved("a")
		})

		It("lowers nothing once its marks are so old that the controller might erase them", func() {
			laptop, connection := clocktesting.NewFakeClock(time.Now()), genericclioptions.NewConfigFlags(false)
			connection.KubeConfig = &sh.kubeconfig
			command := removecommand.Command(&cli.App{IOStreams: genericiooptions.NewTestIOStreamsDiscard(), Clock: laptop, Connection: connection})
			command.SetArgs([]string{"a", "--yes"})
			command.SilenceUsage, command.SilenceErrors = true, true
			sh.beforeWrite(marks.RemoveRequestedAnnotationKey, func() { laptop.Step(2 * time.Minute) })
			Expect(command.ExecuteContext(ctx)).To(MatchError(ContainSubstring("too slow to take the request in time")))
			expectUntouched()
		})

		It("lowers nothing if the extension stops while the nodes are marked", func() {
			sh.beforeWrite(marks.RemoveRequestedAnnotationKey, stopExtension)
			Expect(sh.run("remove a --yes")).To(And(HaveField("Code", 3), HaveField("Err", ContainSubstring("the extension has stopped"))))
			expectUntouched()
		})

		It("adds to a request that is still open", func() {
			sh.out("remove a --yes")
			Expect(sh.field("remove a b --yes", "replicas")).To(MatchJSON(`{"before": 3, "after": 2}`))
			Expect(scaleDown(fresh(pool), kube, kube)).To(Succeed())
			Expect(deleted()).To(ConsistOf("a", "b"))
		})

		It("plans again when another request gets in first", func() {
			sh.beforeWrite(marks.RemoveRequestedAnnotationKey, func() { newShell().out("remove b --yes") })
			Expect(sh.field("remove a --yes", "replicas")).To(MatchJSON(`{"before": 3, "after": 2}`))
			expectRemoved("a", "b")
		})

		It("has no mark count on the strength of another request's write", func() {
			var named []int
			sh.onRequest(func(request *http.Request, _ string) {
				if request.Method != http.MethodPatch {
					return
				}
				if named == nil {
					newShell().out("remove b --yes")
				}
				// For each named node that replicas has not made room for, the controller would launch another.
				now := &inventory.Pool{NodePool: fresh(pool)}
				named = append(named, replicas()+lo.CountBy(claims(), func(claim v1.NodeClaim) bool { return now.RecordOn(&claim) != nil }))
			})
			sh.out("remove a --yes")
			Expect(named).To(HaveEach(4))
			expectRemoved("a", "b")
		})

		It("gives up when a scale gets in first", func() {
			sh.whileConfirming(func() { scale(pool, 3) })
			Expect(sh.run("remove a --yes")).To(failWith(3, "has 4 nodes to keep but replicas is 3"))
			Expect(markedForRemoval()).To(BeEmpty())
		})

		It("takes its marks off when a scale makes room for only some of the nodes", func() {
			beforeLowering(func() { scale(pool, 3) })
			Expect(sh.run("remove a b --yes")).To(failWith(3, "has 4 nodes to keep but replicas is 3"))
			Expect(markedForRemoval()).To(BeEmpty())
		})

		It("keeps a node that has become protected since it was confirmed", func() {
			sh.whileConfirming(func() { bind(a, Pod(Protected)) })
			Expect(sh.run("remove a b --yes")).To(failWith(3, "node a is protected"))
			expectUntouched()
		})

		DescribeTable("has a node wait that is protected after the command, with no other in its place", func(reason apis.Reason, protect func() (free func())) {
			sh.out("remove a b --yes")
			free := protect()
			r := extended().settle()
			Expect(deleted()).To(ConsistOf("b"))
			Expect(conditionOf(a).Reason).To(BeEquivalentTo(reason))
			Expect(fresh(pool).Status.Conditions).To(ContainElement(And(
				HaveField("Reason", BeEquivalentTo(reason)), HaveField("Message", ContainSubstring("1 that remove named must wait for do-not-disrupt")))))
			free()
			r.settle()
			Expect(deleted()).To(ConsistOf("a", "b"))
		},
			Entry("by a pod", apis.ReasonDoNotDisruptPod, func() func() {
				bind(a, Pod(Protected))
				return func() { finish(a.Pods[1]) }
			}),
			Entry("by its annotation", apis.ReasonScaleDownDisabledAnnotation, func() func() {
				annotate(a.Node, v1.DoNotDisruptAnnotationKey, "true")
				return func() { unannotate(a.Node, v1.DoNotDisruptAnnotationKey) }
			}),
		)

		It("takes no other node when the mark of one that waits is lost, also across a restart", func() {
			bind(a, Pod(OnCompletion))
			sh.out("remove a --yes")
			extended().settle().after(5 * time.Second)
			unannotate(a.Claim, marks.RemoveRequestedAnnotationKey)
			r := extended().settle()
			Expect(deleted()).To(BeEmpty())
			Expect(markedForRemoval()).To(ConsistOf("a"))

			By("still letting a rise take it back, for good")
			patch(pool, `{"spec":{"replicas":4}}`)
			r.settle().after(5 * time.Second)
			patch(pool, `{"spec":{"replicas":3}}`)
			r.settle()
			Expect(deleted()).To(ConsistOf(BeElementOf("c", "d")))
		})

		It("takes no other node when the mark is lost of one that waits for the cap", func() {
			draining := NewMachine("web", "draining", Busy)
			create(Pool("web"))
			join(draining)
			Expect(kube.Delete(ctx, draining.Claim)).To(Succeed())
			sh.out("remove a --yes")
			extended(cappedAt(1)).settle().after(5 * time.Second)
			Expect(deleted()).To(ConsistOf("draining"))
			unannotate(a.Claim, marks.RemoveRequestedAnnotationKey)
			extended().settle()
			Expect(deleted()).To(ConsistOf("draining", "a"))
		})

		It("takes no other node when the pool is deleted without its nodes and created again", func() {
			bind(a, Pod(OnCompletion))
			sh.out("remove a --yes")
			r := extended().settle().after(5 * time.Second)
			remove(pool)
			r.after(5 * time.Second)
			create(Pool("gpu", Replicas(3)))
			r = extended().settle()
			Expect(deleted()).To(BeEmpty())
			finish(a.Pods[1])
			r.settle()
			Expect(deleted()).To(ConsistOf("a"))
		})

		It("says that marks are left when it repeats a command that was killed, and fails", func() {
			markForRemoval(b, cluster.Scaled(fresh(pool), 3))
			sh.onRequest(func(request *http.Request, body string) {
				if lowers(request, body) {
					request.URL.RawQuery = "dryRun=nonsense"
				}
			})
			Expect(sh.run("remove b --yes")).To(failWith(1, "an earlier run of this command has left marks"))
			Expect(replicas()).To(Equal(4))
		})

		It("keeps a node that has taken the name of the one that was confirmed", func() {
			sh.whileConfirming(func() {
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
					if strings.HasSuffix(request.URL.Path, "/nodes") && request.URL.Query().Has("labelSelector") {
						act()
					}
				})
			}
			whileWaiting(func() { remove(a.Claim, a.Node) })
			Expect(sh.run("remove a --wait")).To(And(HaveField("Code", 0), HaveField("Err", "The nodes are gone.\n")))
			whileWaiting(func() {
				scale(pool, 3)
			})
			Expect(sh.run("remove b --yes --wait")).To(And(HaveField("Code", 1), HaveField("Err", ContainSubstring("node b stays"))))
		})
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
			announceExtension(marks.Settings{MaxScaleDownParallelism: 1})
		}, "a b -y", "more than --max-scale-down-parallelism, 1"),
		Entry("an unusable group key", func() { annotate(pool, apis.AtomicScaleDownAnnotationKey, "maybe") }, "a -y", `is "maybe"`),
		Entry("a node that drift is replacing", func() { join(NewMachine("gpu", "old", Condition(v1.ConditionTypeDisruptionReason))) }, "old -y", "already replacing node old"),
		Entry("a pool that is growing", func() { scale(pool, 5) }, "a -y", "kubectl scale nodepool gpu --replicas=4"),
		Entry("a request that was overtaken", func() {
			overtaken := fresh(pool)
			overtaken.Spec.Replicas = new(int64(3))
			markForRemoval(a, overtaken)
		}, "a -y", "has 3 nodes to keep but replicas is 4"),
	)
})
