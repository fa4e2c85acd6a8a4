package integration

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The plugin's why", func() {
	var sh *shell
	var pool *v1.NodePool
	var stopExtension func()
	BeforeEach(func() {
		sh, pool, stopExtension = newShell(), Pool("web"), announceExtension()
		create(pool)
	})
	machine := func(name string, options ...MachineOption) *Machine {
		return NewMachine("web", name, append(options, Consolidatable)...)
	}
	startedToday := func(pod *corev1.Pod) { pod.Status.StartTime = new(metav1.NewTime(time.Now().Add(-9 * time.Hour))) }
	heldThrice := func(options ...MachineOption) {
		create(PDB("api", "api"))
		join(machine("held", append(options, Running(
			Pod(Named("api-1"), App("api"), OfReplicaSet, startedToday), Pod(Named("db"), Protected), Pod(Named("build"), OnCompletion, OfJob),
		))...))
	}

	It("lists the nodes that are held, and counts the others", func() {
		heldThrice(reported(apis.ReasonDoNotDisruptPod, ""))
		join(machine("full", Busy, reported(apis.ReasonNoCheaperReplacement, "No cheaper node fits.")), machine("idle"), machine("new", Busy))
		create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}})
		Expect(sh.out("why")).To(Equal(`NODE  POOL  FOR  REASON           DETAIL
held  web   3h   DoNotDisruptPod  default/db; also PodDisruptionBudget, AwaitingCompletion
idle  web   -    Eligible         empty; Nothing keeps the node.
1 other node is needed (--all).
1 other node is not evaluated (--all).
1 other node is in no NodePool (--all).
`))
		Expect(sh.out("why --all -l kubernetes.io/hostname!=held")).To(Equal(`NODE   POOL  FOR  REASON                DETAIL
other  -     -    NotAutoscaled         no NodePool
full   web   3h   NoCheaperReplacement  No cheaper node fits.
idle   web   -    Eligible              empty; Nothing keeps the node.
new    web   -    NotEvaluated          Consolidation has not simulated the node yet.
`))
		Expect(sh.out("why --all --nodepool=web")).NotTo(ContainSubstring("other"))
		Expect(sh.out("why other")).To(ContainSubstring("No NodePool manages the node."))
	})

	It("shows every blocker of one node, with owner, age and the way out", func() {
		heldThrice(reported(apis.ReasonDoNotDisruptPod, ""))
		Expect(sh.out("why held")).To(And(
			ContainSubstring("Reason:     DoNotDisruptPod, for 3h"),
			ContainSubstring("karpenter.sh/do-not-disrupt protects default/db."),
			ContainSubstring("PodDisruptionBudget default/api allows no disruption of default/api-1."),
			MatchRegexp(`Pod default/api-1 +ReplicaSet/owner +9h\n  Way out: Raise the workload's replicas`),
			ContainSubstring("waits for the completion of default/build."),
		))
	})

	It("names each blocking object in JSON, and says the same in YAML", func() {
		started := func(pod *corev1.Pod) {
			pod.Status.StartTime = new(metav1.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC))
		}
		m := machine("held", Running(Pod(Named("db"), OfReplicaSet, started, Annotated(v1.DoNotDisruptAnnotationKey, "876000h"))))
		m.Claim.Name = "web-abcde"
		join(m, machine("idle", reported(apis.ReasonEligible, "")))
		const message = `"karpenter.sh/do-not-disrupt protects default/db until 2119-12-08T00:00:00Z."`
		want := `{"stock": false, "omitted": {"needed": 0, "unmanaged": 0, "unblocked": 0}, "notes": [], "warnings": [], "nodes": [{
			"nodeClaim": "web-abcde", "node": "held", "nodePool": "web", "status": "True", "reason": "DoNotDisruptPod", "message": ` + message + `,
			"blockers": [{
				"reason": "DoNotDisruptPod", "message": ` + message + `, "until": "2119-12-08T00:00:00Z",
				"wayOut": "` + wayOuts()["removePodAnnotation"] + `",
				"objects": [{"kind": "Pod", "namespace": "default", "name": "db", "since": "2020-01-01T00:00:00Z",
					"owner": {"kind": "ReplicaSet", "namespace": "default", "name": "owner"}}]}]}]}`
		Expect(sh.out("why held -o json")).To(MatchJSON(want))
		Expect(yaml.YAMLToJSON([]byte(sh.out("why web-abcde -o yaml")))).To(MatchJSON(want))
		Expect(sh.out("why held")).To(ContainSubstring("Until: 2119-12-08T00:00:00Z (in "))
	})

	It("takes from the condition only what the objects cannot show", func() {
		join(
			machine("movable", Busy, reported(apis.ReasonEligible, "It can be consolidated.")),
			machine("awaited", reported(apis.ReasonNominated, "A pending pod is headed for the node.")),
			machine("newly-held", Busy, DoNotDisrupt, reported(apis.ReasonNoPlaceToMovePods, "Old.")),
			machine("released", reported(apis.ReasonDoNotDisruptPod, "Old.")),
		)
		Expect(sh.out("why --all")).To(And(
			MatchRegexp(`movable +web +3h +Eligible +underused; Nothing keeps the node.\n`),
			MatchRegexp(`awaited +web +3h +Nominated +empty; A pending pod`),
			MatchRegexp(`newly-held +web +- +ScaleDownDisabledAnnotation`),
			MatchRegexp(`released +web +- +Eligible`),
		))
	})

	It("takes a node's name as kubectl get -o name prints it", func() {
		m := machine("n", Busy, DoNotDisrupt)
		m.Node.Name = "host"
		join(m)
		for _, name := range []string{"nodeclaim/n", "nodeclaim.karpenter.sh/n", "node/host"} {
			Expect(sh.out("why " + name)).To(MatchRegexp(`^Node: +host\nNodeClaim: +n\n`))
		}
		Expect(sh.run("why node/n")).To(failWith(4, `"node/n"`))
	})

	It("does not round 47 hours down to a day", func() {
		m := machine("n", DoNotDisrupt, reported(apis.ReasonScaleDownDisabledAnnotation, ""))
		inventory.Condition(m.Claim, apis.ConditionTypeDisruptionBlocked).LastTransitionTime.Time = time.Now().Add(-47*time.Hour - 50*time.Minute)
		join(m)
		Expect(sh.out("why")).To(MatchRegexp(`\nn +web +47h +Scale`))
	})

	It("explains a running consolidateAfter", func() {
		patch(pool, `{"spec":{"disruption":{"consolidateAfter":"40s"}}}`)
		join(NewMachine("web", "idle"))
		Expect(sh.out("why idle")).To(And(ContainSubstring("consolidateAfter, 40s, has not passed"), ContainSubstring("mark them skip-reschedule")))
	})

	It("says that the autoscaler's annotation is ignored, until the controller's flag is on", func() {
		join(machine("n", reported(apis.ReasonEligible, ""), Running(Pod(Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false")))))
		Expect(sh.out("why")).To(ContainSubstring(
			`Note: on Pod default/n-0, cluster-autoscaler.kubernetes.io/safe-to-evict: "false" is ignored without --honor-cluster-autoscaler-annotations.`))
		stopExtension()
		announceExtension(marks.Settings{HonorClusterAutoscalerAnnotations: true})
		Expect(sh.out("why")).To(And(ContainSubstring("DoNotDisruptPod"), Not(ContainSubstring("Note"))))
	})

	It("bounds the notes under the table", func() {
		join(Alike(8, "web", "n", reported(apis.ReasonEligible, ""), OnClaim(apis.DeprovisioningPriorityAnnotationKey, "high"))...)
		out := sh.out("why")
		Expect(strings.Count(out, `is "high", but must be`)).To(Equal(5))
		Expect(out).To(HaveSuffix("3 more notes (-o yaml).\n"))
	})

	It("shows on stock only what holds there, and says what it cannot know", func() {
		stopExtension()
		Expect(dropLeases(ctx)).To(Succeed())
		heldThrice()
		Expect(sh.out("why")).To(And(
			ContainSubstring("held  web   -    DoNotDisruptPod  default/db; also PodDisruptionBudget\n"),
			ContainSubstring("this is stock Karpenter. The extension's keys have no effect"),
		))
		Expect(sh.field("why", "stock")).To(Equal("true"))
	})

	It("prints the cluster's text without terminal escapes", func() {
		const hostile = "a\x1b[2J\u009b\u202e\r\nb"
		join(machine("n", reported(apis.ReasonNominated, hostile), OnClaim(apis.DeprovisioningPriorityAnnotationKey, hostile)))
		for _, line := range []string{"why", "why n", "why n -o json", "why n -o yaml"} {
			Expect(sh.out(line)).To(And(ContainSubstring("[2J"), Not(MatchRegexp("[\x1b\u009b\u202e\r]"))), line)
		}
	})
})

var _ = Describe("The plugin's plan", func() {
	var sh *shell
	BeforeEach(func() { sh = newShell() })

	It("says which nodes would go, why, and what becomes of their pods", func() {
		announceExtension()
		create(Pool("gpu", Replicas(3)))
		training := Pod(Named("train"), OnCompletion)
		training.Status.StartTime = new(metav1.NewTime(time.Now().Add(-9 * time.Hour)))
		join(
			NewMachine("gpu", "a", Priority(100), Running(Pod(), Pod(SkipReschedule), Pod(Daemon)), atReplicasReported),
			NewMachine("gpu", "b", Zone(ZoneB), Running(training)), NewMachine("gpu", "c", Zone(ZoneB), DoNotDisrupt),
		)
		Expect(sh.out("plan gpu --replicas=1")).To(And(
			MatchRegexp(`\n1  a +test-zone-a +drain, remove +priority 100, .* evicts default/a-0 \(\+1 more\)\n`),
			MatchRegexp(`\n2  b +test-zone-b +close and wait .* default/train, running 9h\n`),
			HaveSuffix("\nZones: test-zone-a=1 test-zone-b=2 → test-zone-a=0 test-zone-b=1\n"),
		))
		Expect(sh.field("plan gpu --replicas=1", "keep")).To(MatchJSON(`[{"nodeClaim": "c", "node": "c", "zone": "test-zone-b"}]`))
		Expect(sh.field("plan gpu --replicas=3", "remove")).To(Equal("[]"))
		Expect(sh.field("plan gpu --replicas=0", "keep")).To(Equal("[]"))
		Expect(sh.out("plan gpu --replicas=0")).To(ContainSubstring("even through protected nodes, and would take c."))
		Expect(sh.out("plan gpu --replicas=5")).To(ContainSubstring("would launch 2 more"))
	})

	DescribeTable("names what the controller then removes", func(replicas int) {
		pool := Pool("gpu", Replicas(6), ByRack)
		create(pool)
		join(append(Alike(3, "gpu", "rack", Rack("x"), atReplicasReported),
			NewMachine("gpu", "busy", Busy), NewMachine("gpu", "idle"), NewMachine("gpu", "kept", DoNotDisrupt))...)
		var planned []struct{ NodeClaim string }
		Expect(yaml.Unmarshal([]byte(sh.field(fmt.Sprint("plan gpu --replicas=", replicas), "remove")), &planned)).To(Succeed())
		scale(pool, replicas)
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(planned).To(HaveLen(6 - replicas))
		Expect(deleted()).To(ConsistOf(lo.Map(planned, func(p struct{ NodeClaim string }, _ int) string { return p.NodeClaim })))
	}, Entry("too few for the group", 4), Entry("the group", 3), Entry("the group and singles", 1))

	It("says where a group would keep the pool above its replicas", func() {
		create(Pool("gpu", Replicas(3), ByRack))
		join(Alike(3, "gpu", "n", Rack("x"), atReplicasReported)...)
		Expect(sh.out("plan gpu --replicas=2")).To(And(ContainSubstring("would stop at 3 nodes"), ContainSubstring("It can reach --replicas=0.")))
	})

	It("warns that stock chooses differently, and refuses a dynamic pool", func() {
		create(Pool("gpu", Replicas(1)), Pool("web"))
		join(NewMachine("gpu", "a"))
		Expect(sh.out("plan gpu --replicas=0")).To(ContainSubstring("chooses differently"))
		Expect(sh.run("plan web --replicas=0")).To(failWith(3, "NodePool web is dynamic"))
	})
})
