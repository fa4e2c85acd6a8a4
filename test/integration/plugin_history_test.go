package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// recordOf returns the record of a scale-down that began ten minutes ago. One that has finished did so seven minutes ago.
func recordOf(name string, pool *v1.NodePool, phase v1alpha1.Phase, nodes ...v1alpha1.Node) *v1alpha1.NodeRemoval {
	r := &v1alpha1.NodeRemoval{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.NodePoolLabelKey: pool.Name}},
		Spec: v1alpha1.NodeRemovalSpec{
			NodePool: pool.Name, NodePoolUID: pool.UID, NodeClassKind: kwokKind.String(), Nodes: nodes, Cause: "ScaledDown",
		},
		Status: v1alpha1.NodeRemovalStatus{
			Phase: phase, MustFinish: phase == v1alpha1.PhaseCommitted, StartedAt: metav1.NewTime(time.Now().Add(-10 * time.Minute)),
		},
	}
	if phase.Finished() {
		r.Status.FinishedAt = new(metav1.NewTime(time.Now().Add(-7 * time.Minute)))
	} else {
		r.Labels[v1alpha1.InUseLabelKey] = "true"
	}
	return r
}

func nodeOf(m *Machine) v1alpha1.Node {
	return v1alpha1.Node{NodeClaim: m.Claim.Name, UID: m.Claim.UID, Node: m.Node.Name}
}

func goneNode(name string) v1alpha1.Node {
	return v1alpha1.Node{NodeClaim: name + "-claim", UID: types.UID(name), Node: name, Zone: ZoneA, PricePerHour: "0.25"}
}

var _ = Describe("The plugin, with recorded removals,", func() {
	var sh *shell
	var web *v1.NodePool
	var replaced *v1alpha1.NodeRemoval
	BeforeEach(func() {
		sh, web = newShell(), Pool("web")
		announceExtension()
		create(web)
		replaced = recordOf("replaced", web, v1alpha1.PhaseRemoved, goneNode("old"))
		replaced.Spec.Cause, replaced.Spec.DriftReason, replaced.Status.Replacements = "Drifted", "NodePoolDrifted", []string{"new"}
		replaced.Status.Pods = []v1alpha1.Pod{
			{Namespace: "shop", Name: "api", UID: "api", Node: "old", Owner: "Deployment/api", Evicted: true},
			{Namespace: "default", Name: "db-0", UID: "db", Node: "old", Owner: "StatefulSet/db", Evicted: true},
		}
		ancient := recordOf("ancient", Pool("gpu"), v1alpha1.PhaseRemoved, goneNode("g1"), goneNode("g2"))
		ancient.Spec.RequestedBy = "alice"
		ancient.Status.StartedAt = metav1.NewTime(time.Now().Add(-50 * time.Hour))
		ancient.Status.FinishedAt = &ancient.Status.StartedAt
		create(replaced, ancient, recordOf("turn", web, v1alpha1.PhaseGivenUp))
	})
	listed := func(line string) []string {
		GinkgoHelper()
		var removals []struct{ Name string }
		Expect(json.Unmarshal([]byte(sh.field(line, "removals")), &removals)).To(Succeed())
		return lo.Map(removals, func(r struct{ Name string }, _ int) string { return r.Name })
	}
	withoutCRD := func() {
		sh.onRequest(func(request *http.Request, _ string) {
			request.URL.Path = strings.Replace(request.URL.Path, v1alpha1.Group, "absent.example.com", 1)
		})
	}

	It("lists them in history, and totals them by cause", func() {
		Expect(sh.out("history")).To(MatchRegexp(`^AGO +POOL +NODES +CAUSE +OUTCOME +PODS +DETAIL
2d2h +gpu +g1 \(\+1 more\) +ScaledDown +Removed +- +by alice
7m\w* +web +old +Drifted +Removed +2 evicted +NodePoolDrifted

CAUSE +NODES REMOVED +PODS EVICTED +GIVEN UP +UNDER WAY
ScaledDown +2 +0 +0 +0
Drifted +1 +2 +0 +0
$`))
		Expect(listed("history --chunk-size=1")).To(Equal([]string{"ancient", "replaced"}))
		Expect(listed("history --since=1h")).To(ConsistOf("replaced"))
		Expect(listed("history --nodepool=gpu")).To(ConsistOf("ancient"))
		Expect(listed("history -n nobody")).To(BeEmpty())
		stored := fresh(replaced).Status
		Expect(sh.field("history -n shop", "removals")).To(MatchJSON(fmt.Sprintf(`[{
			"name": "replaced", "nodePool": "web", "cause": "Drifted", "driftReason": "NodePoolDrifted", "outcome": "Removed", "phase": "Removed",
			"nodes": [{"nodeClaim": "old-claim", "node": "old", "zone": "test-zone-a", "pricePerHour": 0.25}], "replacements": ["new"],
			"pods": [{"namespace": "shop", "name": "api", "uid": "api", "node": "old", "owner": "Deployment/api", "evicted": true}],
			"startedAt": %q, "finishedAt": %q}]`, words.Time(stored.StartedAt.Time), words.Time(stored.FinishedAt.Time))))
	})

	It("prints only what is new under history --watch", func() {
		out, _, code := sh.watch("history")
		Eventually(out).Should(gbytes.Say("UNDER WAY"))
		next := recordOf("next", web, v1alpha1.PhaseWaiting, goneNode("later"))
		create(next)
		Eventually(out).Should(gbytes.Say(`later +ScaledDown +Waiting`))
		patch(next, `{"status":{"phase":"GivenUp","message":"replicas rose"}}`)
		Eventually(out).Should(gbytes.Say(`later +ScaledDown +GivenUp +- +replicas rose`))
		sh.interrupt()
		Eventually(code).Should(Receive(BeZero()))
		Expect(strings.Count(string(out.Contents()), "NodePoolDrifted")).To(Equal(1))
	})

	It("says in why what became of a node that has gone", func() {
		create(recordOf("failed", web, v1alpha1.PhaseGivenUp, goneNode("old"), goneNode("stayed")))
		Expect(sh.out("why old")).To(MatchRegexp(
			`(?s)^Node old is gone.*Cause: +Drifted, NodePoolDrifted\n.*Ended: +\S+ \(7m\w* ago\)\nReplaced by: +new\n.*shop/api +Deployment/api +old +evicted\n`))
		for _, name := range []string{"old", "node/old", "old-claim", "nodeclaim/old-claim"} {
			Expect(listed("why "+name)).To(ConsistOf("replaced"), name)
		}
		Expect(sh.run("why nodeclaim/old")).To(failWith(4, "no Node or NodeClaim"))
		Expect(sh.run("why stayed")).To(failWith(4, "no Node or NodeClaim"))

		join(NewMachine("web", "old"))
		Expect(sh.out("why old")).To(HavePrefix("Node: "))
	})

	It("says in why what became of a pod, and of an earlier one of its name", func() {
		Expect(sh.out("why pod/api -n shop")).To(And(HavePrefix("Pod shop/api is gone. It ran on old, and was evicted.\n"), MatchRegexp(`Cause: +Drifted`)))
		Expect(sh.run("why pod/api")).To(failWith(4, `namespace "default" has no Pod named "api"`))
		join(NewMachine("web", "new", Running(Pod(Named("db-0")), Pod(Named("other")))))
		Expect(sh.out("why pod/db-0")).To(MatchRegexp(`(?s)holds no node.*An earlier pod of this name was evicted:.*Cause: +Drifted`))
		Expect(sh.field("why pod/other", "removals")).To(BeEmpty())
	})

	It("ends the watch on a node with its removal", func() {
		m := NewMachine("web", "old", DoNotDisrupt)
		join(m)
		out, _, code := sh.watch("why", "old")
		Eventually(out).Should(gbytes.Say("ScaleDownDisabledAnnotation"))
		remove(m.Claim, m.Node)
		Eventually(code).Should(Receive(BeZero()))
		Expect(out).To(gbytes.Say("Node old is gone"))
	})

	It("prints a record's text without terminal escapes", func() {
		const hostile = "a\x1b[2J\u009b\u202e\r\nb"
		r := recordOf("hostile", web, v1alpha1.PhaseRemoved, v1alpha1.Node{NodeClaim: "bad", Node: hostile, Zone: hostile, PricePerHour: "NaN"})
		r.Spec.NodePool, r.Spec.Cause, r.Spec.Why, r.Spec.RequestedBy, r.Status.Message = hostile, hostile, hostile, hostile, hostile
		r.Status.Pods, r.Status.Replacements = []v1alpha1.Pod{{Namespace: "default", Name: "p", Node: hostile, Owner: hostile}}, []string{hostile}
		create(r)
		for _, line := range []string{"history", "history -o json", "history -o yaml", "why bad", "why pod/p", "why bad -o yaml"} {
			Expect(sh.out(line)).To(And(ContainSubstring("[2J"), Not(MatchRegexp("[\x1b\u009b\u202e\r]"))), line)
		}
	})

	It("needs no CRD for them", func() {
		withoutCRD()
		Expect(sh.out("history")).To(ContainSubstring("nothing is recorded"))
		Expect(sh.field("why", "warnings")).To(MatchJSON(`[]`))
		Expect(sh.run("why old")).To(And(HaveField("Code", 4), HaveField("Err", HaveSuffix(`named "old"`+"\n"))))
		sh.out("cleanup --dry-run")
	})

	It("does not take a refused list for an empty history", func() {
		mayList("reader", "nodepools", "nodeclaims", "nodes", "pods", "poddisruptionbudgets", "leases")
		Eventually(sh.run).WithArguments("why old --as=reader").Should(failWith(4, "whether it has been removed cannot be known"))
		Expect(sh.run("history --as=reader")).To(failWith(1, `cannot list resource "noderemovals"`))
	})
})
