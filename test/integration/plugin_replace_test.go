package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeclaimdisruption "sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/due"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// answerReplaceRequests runs the controllers that mark the requested nodes as drifted, beside a Lease. None removes a node.
func answerReplaceRequests() {
	announceExtension()
	source := sourceOn(kube)
	run(newManager(), due.NewController(source, cloudProvider, nodeclaimdisruption.NewController(clock, kube, due.Provider(cloudProvider, source))))
}

// claimsWithReplaceKey names those that have it with the value "true".
func claimsWithReplaceKey() []string {
	return lo.FilterMap(claims(), func(claim v1.NodeClaim, _ int) (string, bool) {
		return claim.Name, claim.Annotations[apis.ReplaceAnnotationKey] == "true"
	})
}

var _ = Describe("The plugin's replace", func() {
	var sh *shell
	var gpu, web *v1.NodePool
	var a, b, w *Machine
	BeforeEach(func() {
		sh, gpu, web = newShell(), Pool("gpu", Replicas(3)), Pool("web", ConsolidateAfter("Never"))
		create(gpu, web)
		a, b, w = NewMachine("gpu", "a", Busy, Rack("x")), NewMachine("gpu", "b", Busy, Rack("x")), NewMachine("web", "w", Busy, Rack("x"))
		join(a, b, NewMachine("gpu", "c", Busy, Rack("y"), atReplicasReported), w)
	})
	type row struct{ Node, Request, Action, Reason, Cause string }
	rows := func(line string) (found []row) {
		GinkgoHelper()
		Expect(json.Unmarshal([]byte(sh.field(line, "nodes")), &found)).To(Succeed())
		return found
	}
	grouped := func() { annotate(gpu, apis.AtomicGroupLabelAnnotationKey, RackLabel) }
	isRequestWrite := func(request *http.Request, body string) bool {
		return request.Method == http.MethodPatch && strings.Contains(body, apis.ReplaceAnnotationKey)
	}

	Context("in a dry run", func() {
		BeforeEach(func() { announceExtension() })
		AfterEach(func() {
			// A selector also reads the history.
			Expect(sh.sent()).To(And(HaveEach(HavePrefix("GET ")), HaveLen(7+lo.Count(sh.sent(), "GET noderemovals"))))
			Expect(lo.Count(sh.sent(), "GET noderemovals")).To(BeElementOf(1, 2))
		})

		It("says what would hold each node, and the way out", func() {
			change(gpu, Budget("1"))
			bind(w, Pod(Named("db"), Protected))
			Expect(sh.out("replace a node/b nodeclaim/w --dry-run")).To(Equal(`NODE  POOL  ACTION  HELD BY          DETAIL
a     gpu   start   -                -
b     gpu   queue   -                after those that start
w     web   wait    DoNotDisruptPod  default/db
Way out of DoNotDisruptPod: Wait for the pod. Removing its annotation frees the node, and lets the pod be evicted even in the middle of its work.
Would request the replacement of 3 nodes (dry run).
`))
		})

		DescribeTable("goes by the rules for a request", func(arrange func(), action string, reason apis.Reason) {
			Expect(rows("replace a --dry-run")).To(ConsistOf(row{"a", "New", "Start", "Eligible", "Requested"}))
			arrange()
			Expect(rows("replace a --dry-run")).To(ContainElement(row{"a", "New", action, string(reason), "Requested"}))
		},
			Entry("a closed budget", func() { change(gpu, Budget("0")) }, "Wait", apis.ReasonBudgetExhausted),
			Entry("no room to launch", func() { change(gpu, NodeLimit(3)) }, "Wait", apis.ReasonNodeLimitReached),
			Entry("a job", func() { bind(a, Pod(OnCompletion)) }, "CloseAndWait", apis.ReasonAwaitingCompletion),
			Entry("a PDB", func() { create(PDB("api", "api")); bind(a, Pod(App("api"))) }, "Wait", apis.ReasonPodDisruptionBudget),
			Entry("a member of its group", func() { grouped(); bind(b, Pod(Protected)) }, "Wait", apis.ReasonAtomicScaleDownFailed),
			Entry("an unusable pause", func() { annotate(gpu, apis.RolloutPauseAnnotationKey, "soon") }, "Wait", apis.ReasonInvalidConfiguration),
		)

		It("shows the turns that the request itself would make", func() {
			annotate(gpu, apis.RolloutDomainLabelAnnotationKey, RackLabel)
			Expect(rows("replace c --dry-run")).To(ConsistOf(HaveField("Action", "Start")))
			Expect(sh.out("replace a c --dry-run")).To(MatchRegexp(`c +gpu +wait +AwaitingRolloutTurn +after example.com/rack=x\n`))
		})

		It("does not take what holds consolidation for what would hold the replacement", func() {
			join(NewMachine("web", "full", Busy, reported(apis.ReasonNoCheaperReplacement, "No cheaper node fits.")))
			Expect(rows("replace full --dry-run")).To(ConsistOf(row{"full", "New", "Start", "Eligible", "Requested"}))
		})

		It("says that an empty node would go for being empty", func() {
			change(web, ConsolidateAfter("0s"))
			join(NewMachine("web", "idle", Consolidatable))
			Expect(sh.out("replace idle --dry-run")).To(MatchRegexp(`idle +web +start +- +empty\n`))
		})

		It("selects by pool, by label or by both, and says which nodes it leaves out", func() {
			names := func(args string) []string {
				return lo.Map(rows("replace --dry-run "+args), func(r row, _ int) string { return r.Node })
			}
			create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "foreign", Labels: map[string]string{RackLabel: "x"}}})
			join(NewMachine("web", "booting", Rack("x"), Unregistered))
			Expect(names("--nodepool=gpu")).To(Equal([]string{"a", "b", "c"}))
			Expect(names("-l " + RackLabel + "=x")).To(Equal([]string{"a", "b", "w"}))
			Expect(names("--nodepool=gpu -l " + RackLabel + "=x")).To(Equal([]string{"a", "b"}))
			Expect(sh.out("replace --dry-run -l " + RackLabel + "=x")).To(And(
				ContainSubstring("no NodePool manages them: foreign.\n"), ContainSubstring("still starting: booting.\n")))
		})

		It("leaves out of a selection the nodes that are newer than an open request", func() {
			Expect(sh.field("replace --nodepool=web --dry-run", "warnings")).To(MatchJSON(`[]`))
			join(NewMachine("web", "old", Busy, OnClaim(apis.ReplaceAnnotationKey, "true"), markedDue(inventory.DueByRequest)))
			Expect(sh.out("replace --nodepool=web --dry-run")).To(And(
				MatchRegexp(`old +web +start +- +already requested\n`), ContainSubstring("count as its replacements: w. ")))
		})
	})

	Context("with the extension running", func() {
		BeforeEach(answerReplaceRequests)

		It("has nodes of a static and a dynamic pool marked, once however often it is repeated", func() {
			const takeBack = "Until a node's drain begins, this takes the request back:\n  kubectl annotate nodeclaim a w karpenter.sh/replace-\n"
			Expect(sh.out("replace a w a --yes")).To(HaveSuffix("Requested the replacement of 2 nodes.\n" + takeBack))
			Expect(claimsWithReplaceKey()).To(ConsistOf("a", "w"))
			Eventually(func() []string {
				return lo.FilterMap(claims(), func(claim v1.NodeClaim, _ int) (string, bool) {
					_, marked := inventory.DriftOf(&claim)
					return claim.Name, marked == inventory.DueByRequest
				})
			}).Should(ConsistOf("a", "w"))
			Expect(*fresh(gpu).Spec.Replicas).To(BeEquivalentTo(3))

			Expect(sh.out("replace a w")).To(HaveSuffix("Nothing was changed.\n" + takeBack))
			Expect(sh.sent()).To(HaveEach(HavePrefix("GET ")))
		})

		It("says which members a group takes with it, and sets the key only on the node that was named", func() {
			grouped()
			Expect(rows("replace a --dry-run")).To(Equal([]row{{"a", "New", "Start", "Eligible", "Requested"}, {"b", "ByGroup", "Start", "Eligible", "Requested"}}))
			Expect(sh.out("replace a --yes")).To(ContainSubstring("Group example.com/rack=x goes only as a whole, so this also replaces b.\n"))
			Expect(claimsWithReplaceKey()).To(ConsistOf("a"))
		})

		It("names the Node in the way back where that has the key", func() {
			join(NewMachine("web", "asked", Busy, OnNode(apis.ReplaceAnnotationKey, "true")))
			Expect(sh.field("replace asked w --yes", "takeBack")).To(MatchJSON(
				`["kubectl annotate nodeclaim w karpenter.sh/replace-", "kubectl annotate node asked karpenter.sh/replace-"]`))
		})

		It("requests a node that has drifted, and leaves alone one that is draining or gone", func() {
			join(NewMachine("web", "drifted", Busy, Drifted))
			Expect(kube.Delete(ctx, w.Claim)).To(Succeed())
			Expect(sh.run("replace drifted gone --yes")).To(failWith(4, "named gone: already gone, or misspelled"))
			Expect(rows("replace drifted w gone --yes --ignore-not-found")).To(ConsistOf(
				row{"drifted", "New", "Start", "Eligible", "Drifted"}, And(HaveField("Request", "NotNeeded"), HaveField("Action", "Underway"))))
			Expect(claimsWithReplaceKey()).To(ConsistOf("drifted"))
			Expect(sh.out("replace gone --wait --ignore-not-found -o json")).To(MatchJSON(
				`{"dryRun": false, "nodes": [], "notFound": ["gone"], "takeBack": [], "notes": [], "warnings": []}`))
		})

		It("leaves out a node that has come to match since the selection was confirmed", func() {
			sh.whileConfirming(func() { join(NewMachine("web", "late", Busy)) })
			Expect(sh.out("replace --nodepool=web --yes")).To(ContainSubstring("only since the command began: late.\n"))
			Expect(claimsWithReplaceKey()).To(ConsistOf("w"))
		})

		DescribeTable("requests nothing if, since it was confirmed,", func(act func()) {
			sh.whileConfirming(act)
			Expect(sh.run("replace a --yes")).To(failWith(3, "changed since they were confirmed"))
			Expect(claimsWithReplaceKey()).To(BeEmpty())
		},
			Entry("another node has taken the name", func() { remove(a.Claim, a.Node); join(NewMachine("gpu", "a")) }),
			Entry("the node has got a group", grouped),
		)

		It("requests no node if one write fails, not even on a namesake", func() {
			swap := sync.OnceFunc(func() { remove(w.Claim, w.Node); join(NewMachine("web", "w")) })
			sh.onRequest(func(request *http.Request, body string) {
				if isRequestWrite(request, body) && strings.HasSuffix(request.URL.Path, "/w") {
					swap()
				}
			})
			Expect(sh.run("replace a w --yes")).To(And(failWith(1, "annotating nodeclaim w"), failWith(1, "the request was taken back")))
			Expect(claimsWithReplaceKey()).To(BeEmpty())
		})

		It("names the right that it lacks", func() {
			mayList("reader", "nodepools", "nodeclaims", "nodes", "pods", "poddisruptionbudgets", "leases")
			Eventually(sh.run).WithArguments("replace a --yes --as=reader").Should(failWith(1, `cannot patch resource "nodeclaims"`))
		})

		It("waits for the whole group, until the time is up, Ctrl-C, or the request is taken back", func() {
			grouped()
			Expect(sh.run("replace a w --yes --wait --timeout=1ms")).To(And(
				HaveField("Code", 5), HaveField("Err", ContainSubstring("still there after 1ms: a, b, w; the replacement goes on"))))
			whileWaiting := func(act func()) {
				act = sync.OnceFunc(act)
				sh.onRequest(func(request *http.Request, _ string) {
					if strings.HasSuffix(request.URL.Path, "/nodes") && request.URL.Query().Has("labelSelector") {
						act()
					}
				})
			}
			whileWaiting(func() { sh.interrupt() })
			Expect(sh.run("replace a w --wait")).To(And(HaveField("Code", 130), HaveField("Err", ContainSubstring("the replacement goes on"))))
			Expect(claimsWithReplaceKey()).To(ConsistOf("a", "w"))

			whileWaiting(func() { unannotate(w.Claim, apis.ReplaceAnnotationKey) })
			Expect(sh.run("replace w --wait")).To(And(HaveField("Code", 1), HaveField("Err", ContainSubstring("no longer to be replaced: w;"))))
			whileWaiting(func() { remove(a.Claim, a.Node, b.Claim, b.Node) })
			Expect(sh.run("replace a --wait")).To(And(HaveField("Code", 0), HaveField("Err", "The old nodes are gone.\n")))
		})
	})

	It("takes the request back on Ctrl-C, and puts back what the NodeClaims had", func() {
		announceExtension()
		annotate(w.Claim, apis.ReplaceAnnotationKey, "false")
		sh.interruptAt(apis.ReplaceAnnotationKey)
		Expect(sh.run("replace a w --yes")).To(failWith(130, "interrupted; the request was taken back"))
		Expect(fresh(a.Claim).Annotations).NotTo(HaveKey(apis.ReplaceAnnotationKey))
		Expect(fresh(w.Claim).Annotations).To(HaveKeyWithValue(apis.ReplaceAnnotationKey, "false"))
	})

	It("says how to take the request back if it cannot", func() {
		announceExtension()
		sh.onRequest(func(request *http.Request, body string) {
			if isRequestWrite(request, body) {
				sh.server.CloseClientConnections()
				<-request.Context().Done()
			}
		})
		Expect(sh.run("replace a --yes")).To(failWith(1, "to take it back, run kubectl annotate nodeclaim a karpenter.sh/replace-"))
	})

	It("does not pass off a key that was set by hand on stock as a request under way", func() {
		annotate(a.Claim, apis.ReplaceAnnotationKey, "true")
		Expect(sh.run("replace a")).To(failWith(3, "the extension has no Lease for NodePool gpu"))
	})

	It("refuses where the extension has died, though its Lease is fresh", func() {
		storeLease(extensionOf(kwokKind), time.Now())
		Expect(sh.run("replace a --yes --probe-timeout=1ms")).To(And(HaveField("Code", 3), HaveField("Err", ContainSubstring("has been silent since"))))
		Expect(claimsWithReplaceKey()).To(BeEmpty())
	})

	DescribeTable("refuses, and writes nothing", func(arrange func(), args string, code int, want string) {
		arrange()
		Expect(sh.run("replace " + args)).To(failWith(code, want))
		Expect(sh.sent()).NotTo(ContainElement(HavePrefix("PATCH ")))
	},
		Entry("without a terminal", func() {}, "a", 3, "add --yes"),
		Entry("a dry run on stock", func() {}, "a --dry-run", 3, "the extension has no Lease"),
		Entry("beside the companion", func() { announceCompanion(marks.Companion{}) }, "a -y", 3, "with the companion"),
		Entry("a template with the key", func() {
			patch(web, `{"spec":{"template":{"metadata":{"annotations":{%q:"true"}}}}}`, apis.ReplaceAnnotationKey)
		}, "a w -y", 3, "NodePool web has karpenter.sh/replace in spec.template"),
		Entry("a pool that is being deleted", func() {
			patch(web, `{"metadata":{"finalizers":["example.com/wait"]}}`)
			Expect(kube.Delete(ctx, web)).To(Succeed())
		}, "w -y", 3, "NodePool web is being deleted"),
		Entry("a node of an earlier pool", func() {
			patch(w.Claim, `{"metadata":{"ownerReferences":[{"apiVersion":"karpenter.sh/v1","kind":"NodePool","name":"web","uid":"earlier"}]}}`)
		}, "w -y", 3, "left of an earlier NodePool web"),
		Entry("a NodeClaim without a machine", func() { join(NewMachine("web", "new", Unlaunched)) }, "new -y", 3, "has not launched"),
		Entry("a foreign node", func() { create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "f"}}) }, "a f -y", 3, "no NodePool manages node f"),
		Entry("an unknown pool", func() {}, "--nodepool=nope -y", 4, `no NodePool is named "nope"`),
		Entry("a selector that matches nothing", func() {}, "-l no=match -y", 4, "no node of a NodePool matches"),
	)

	It("rejects a command line that might select more than was meant", func() {
		for line, want := range map[string]string{
			"-y":                      "give either",
			"a --nodepool=gpu -y":     "give either",
			"--nodepool=gpu -l '' -y": "--selector is empty",
			"--nodepool= -l a=b -y":   "--nodepool is empty",
			"'' -y":                   "name is empty",
			"-l a==( -y":              "reading --selector",
			"a -y --timeout=1s":       "go with --wait",
		} {
			Expect(sh.run("replace "+line)).To(failWith(2, want), line)
			Expect(sh.sent()).To(BeEmpty(), line)
		}
	})

	It("completes the names of nodes and pools", func() {
		Expect(sh.out("__complete replace a b ''")).To(HaveSuffix("c\nw\n:4\n"))
		Expect(sh.out("__complete replace --nodepool w")).To(Equal("web\n:4\n"))
	})
})
