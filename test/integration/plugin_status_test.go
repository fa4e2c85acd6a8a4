package integration

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/plugin"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// watch runs a command until the spec ends, and returns its two streams and its exit code.
func (s *shell) watch(args ...string) (out, errOut *gbytes.Buffer, code chan int) {
	out, errOut, code = gbytes.NewBuffer(), gbytes.NewBuffer(), make(chan int, 1)
	var running context.Context
	running, s.interrupt = context.WithCancel(ctx)
	go func() {
		code <- plugin.Run(running, append(args, "--watch", "--kubeconfig="+s.kubeconfig), genericiooptions.IOStreams{Out: out, ErrOut: errOut})
	}()
	return out, errOut, code
}

// driftedLongAgo goes by the plugin's clock.
func driftedLongAgo(m *Machine) {
	ConditionFor(v1.ConditionTypeDrifted, Now.Sub(time.Now().Add(-time.Hour)))(m)
}

var _ = Describe("kubectl scaledown status", func() {
	var sh *shell
	BeforeEach(func() { sh = newShell() })
	type row struct {
		Name                                               string
		Nodes, WantedGone, Closed, Draining, Held, Drifted int
		NextWindow                                         time.Time
		Warnings                                           []string
	}
	rows := func() (rows []row) {
		GinkgoHelper()
		Expect(json.Unmarshal([]byte(sh.field("status", "pools")), &rows)).To(Succeed())
		return rows
	}

	It("tells what runs, also without a node", func() {
		create(Pool("pool"))
		Expect(sh.field("status", "controller")).To(Equal(`"stock"`))
		extended(cappedAt(3), withAvoidableCost).settle()
		Expect(sh.out("status")).To(MatchRegexp(`Controller: +Karpenter with the extension .*\(Karpenter .+\)\nRunning: +yes\nSettings: +--max-scale-down-parallelism=3 --avoidable-cost\n`))
		announceCompanion(marks.Companion{Floors: true})
		Expect(sh.out("status")).To(MatchRegexp(`with the companion \S+.*\nRunning: +yes\nSettings: +--floors\n`))
	})

	It("counts each pool's nodes, and warns of one above its replicas and of a bad key", func() {
		create(Pool("gpu", Replicas(1)), Pool("web", Key(apis.MinNodesAnnotationKey, "\x1b[2Jthree")))
		gone := NewMachine("web", "gone")
		join(NewMachine("gpu", "a", Working), NewMachine("gpu", "b", Working), NewMachine("web", "c", Drifted, DoNotDisrupt), gone)
		Expect(kube.Delete(ctx, gone.Claim)).To(Succeed())
		extended().settle()
		found := rows()
		Expect(found[0].Warnings).To(ConsistOf(HavePrefix("NodePool gpu has 2 nodes for 1 replicas")))
		Expect(found[1].Warnings).To(ConsistOf(ContainSubstring(apis.MinNodesAnnotationKey)))
		found[0].Warnings, found[1].Warnings = nil, nil
		Expect(found).To(Equal([]row{{Name: "gpu", Nodes: 2, WantedGone: 1, Closed: 1, Held: 1}, {Name: "web", Nodes: 2, WantedGone: 2, Draining: 1, Held: 1, Drifted: 1}}))
		Expect(sh.out("status")).To(And(MatchRegexp(`gpu +2/1 +1 +1 +0 +1 +- +0/2 +-`), ContainSubstring("0 new, 1 left"), Not(ContainSubstring("\x1b"))))
	})

	It("warns of a rollout that has not moved, but gives the window of one that waits for it", func() {
		pool := Pool("pool", ConsolidateAfter("Never"))
		create(pool)
		join(NewMachine("pool", "a", driftedLongAgo, Running(Pod(Protected))))
		Expect(rows()).To(ConsistOf(And(HaveField("NextWindow", BeZero()), HaveField("Warnings", ConsistOf(MatchRegexp("has not moved since .* a is held by DoNotDisruptPod"))))))
		start := time.Now().UTC().Truncate(time.Minute)
		change(pool, func(pool *v1.NodePool) {
			pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, v1.Budget{
				Nodes: "0", Reasons: []v1.DisruptionReason{v1.DisruptionReasonDrifted}, Schedule: new(start.Format("4 15 * * *")), Duration: &metav1.Duration{Duration: 2 * time.Hour},
			})
		})
		Expect(rows()).To(ConsistOf(And(HaveField("NextWindow", BeTemporally("==", start.Add(2*time.Hour))), HaveField("Warnings", BeEmpty()))))
		Expect(sh.out("status")).To(ContainSubstring("0/1, Drifted 0/0"))
	})

	It("warns of failing launches", func() {
		m := NewMachine("pool", "a", Unlaunched)
		m.Claim.Status.Conditions = []status.Condition{{
			Type: v1.ConditionTypeLaunched, Status: metav1.ConditionUnknown, Reason: "LaunchFailed", Message: "quota exceeded", LastTransitionTime: metav1.Now(),
		}}
		create(Pool("pool"))
		join(m)
		Expect(rows()).To(ConsistOf(HaveField("Warnings", ConsistOf(`NodePool pool fails to launch a: "quota exceeded".`))))
	})

	It("prints only changes under --watch, outlasts a failed read, and ends on Ctrl-C", func() {
		create(Pool("pool", Replicas(1)))
		out, errOut, code := sh.watch("status")
		Eventually(out).Should(gbytes.Say(`pool +0/1`))
		sh.onRequest(func(request *http.Request, _ string) { request.URL.RawQuery = "limit=many" })
		Eventually(errOut).Should(gbytes.Say("trying again"))
		sh.onRequest(nil)
		reads := func() int { return lo.Count(sh.sent(), "GET pods") }
		Eventually(reads).Should(BeNumerically(">", reads()))
		join(NewMachine("pool", "a"))
		Eventually(out).Should(gbytes.Say(`pool +1/1`))
		sh.interrupt()
		Eventually(code).Should(Receive(BeZero()))
		Expect(string(out.Contents())).To(MatchRegexp(`^(---[^/]*/[^/]*/[^/]*){2}$`), "two tables, each with two fractions")
	})
})

var _ = Describe("kubectl scaledown why, for a workload,", func() {
	var sh *shell
	var pinned *Machine
	inPublic := func(pod *corev1.Pod) { pod.Namespace = metav1.NamespacePublic }
	nodesOf := func(line string) []string {
		GinkgoHelper()
		var nodes []struct{ Node string }
		Expect(json.Unmarshal([]byte(sh.field(line, "nodes")), &nodes)).To(Succeed())
		return lo.Map(nodes, func(n struct{ Node string }, _ int) string { return n.Node })
	}
	BeforeEach(func() {
		sh, pinned = newShell(), NewMachine("pool", "pinned", Consolidatable, Running(Pod(Named("debug"), Protected, inPublic), Pod(App("api"))))
		create(Pool("pool"), PDB("api", "api"))
		join(pinned, NewMachine("pool", "guarded", Consolidatable, Running(Pod(App("api")), Pod(Named("innocent"), inPublic))))
	})

	It("lists the nodes that it holds, what else keeps them, and the way out", func() {
		Expect(nodesOf("why -n kube-public")).To(ConsistOf("pinned"))
		Expect(nodesOf("why pod/debug -n kube-public")).To(ConsistOf("pinned"))
		Expect(nodesOf("why pdb/api")).To(ConsistOf("pinned", "guarded"))
		Expect(nodesOf("why pods/guarded-0")).To(ConsistOf("guarded"))
		Expect(sh.out("why -n kube-public")).To(And(MatchRegexp(`pinned +pool +no +- +DoNotDisruptPod +Pod/debug +PodDisruptionBudget\n`), ContainSubstring("Way out: Wait for the pod.")))
	})

	It("says so where it holds none", func() {
		Expect(sh.out("why pod/innocent -n kube-public")).To(HavePrefix("Pod kube-public/innocent holds no node. It is on guarded, whose reason is PodDisruptionBudget"))
		Expect(sh.out("why -n shpo")).To(And(HavePrefix("Namespace shpo holds no node."), ContainSubstring("has no pods")))
	})

	It("watches a pod until it is gone", func() {
		out, errOut, code := sh.watch("why", "pod/debug", "-n", "kube-public")
		Eventually(out).Should(gbytes.Say("DoNotDisruptPod"))
		unannotate(pinned.Pods[0], v1.DoNotDisruptAnnotationKey)
		Eventually(out).Should(gbytes.Say("holds no node"))
		remove(pinned.Pods[0])
		Eventually(code).Should(Receive(BeZero()))
		Expect(errOut).To(gbytes.Say("Gone"))
	})
})

var _ = Describe("kubectl scaledown plan, for a dynamic pool,", func() {
	type entry struct{ Node, TriedAs, Reason string }
	planned := func() (entries []entry) {
		GinkgoHelper()
		Expect(json.Unmarshal([]byte(newShell().field("plan pool", "remove")), &entries)).To(Succeed())
		return entries
	}

	It("lists the nodes in the order in which the controller then takes them, each with what holds it", func() {
		pool := Pool("pool", Budget("0"))
		create(pool)
		join(NewMachine("pool", "heavy", Consolidatable, Busy, Busy), NewMachine("pool", "light", Consolidatable, Busy), NewMachine("pool", "old", Consolidatable, Busy, Drifted),
			NewMachine("pool", "marked", Consolidatable, Busy, Busy, Busy, Priority(5)), NewMachine("pool", "idle", Consolidatable),
			NewMachine("pool", "pinned", Consolidatable, Priority(9), Running(Pod(Protected))))
		names := func(entries []entry) []string { return lo.Map(entries, func(e entry, _ int) string { return e.Node }) }
		By("ignoring priorities on stock")
		Expect(names(planned())[4:]).To(Equal([]string{"heavy", "marked"}))

		r := extended().settle()
		Expect(planned()).To(Equal([]entry{
			{"idle", "Empty", "BudgetExhausted"}, {"old", "Drifted", "BudgetExhausted"}, {"marked", "Underutilized", "BudgetExhausted"},
			{"light", "Underutilized", "BudgetExhausted"}, {"heavy", "Underutilized", "BudgetExhausted"}, {"pinned", "Underutilized", "DoNotDisruptPod"},
		}))
		for i, next := range []string{"idle", "old", "marked"} {
			change(pool, Budget(strconv.Itoa(i+1)))
			Expect(r.after(time.Minute).chosen()).To(ConsistOf(next))
		}
		Expect(newShell().run("plan pool --replicas=1")).To(failWith(3, "is dynamic"))
	})
})
