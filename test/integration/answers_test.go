package integration

import (
	"fmt"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/lifecycle"

	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// failLaunch has core try to launch the one replacement. No KWOKNodeClass exists, which that provider reports as a lack of capacity.
func (r rig) failLaunch(commands []*coredisruption.Command) {
	GinkgoHelper()
	Expect(launched()).To(HaveLen(1))
	claim := launched()[0]
	Expect(part[*lifecycle.Controller](r).Reconcile(ctx, fresh(claim))).Error().NotTo(HaveOccurred())
	r.lose(fresh(claim))
	r.execute(commands)
}

var _ = Describe("The answer", func() {
	var sh *shell
	BeforeEach(func() { sh = newShell() })
	const drifted = "Wanted gone: drifted since 2030-01-01T11:00:00Z. "

	Describe("for a drifted pool whose launches fail", func() {
		var pool *v1.NodePool
		var machines []*Machine
		BeforeEach(func() {
			pool, machines = Pool("pool", ConsolidateAfter("Never"), Budget("1")), Alike(2, "pool", "n", Drifted, using("3"))
			create(pool)
			join(machines...)
		})

		It("gives the launch's error, and stays while Karpenter retries as stock does", func() {
			r := extended()
			r.failLaunch(r.disrupt())
			failing := And(HavePrefix("ReplacementFailing: "+drifted), ContainSubstring("resolving node class"), HaveSuffix("The next try is within seconds."))
			Expect(r.says(machines[0])).To(failing)
			Expect(r.says(machines[1])).To(failing)
			retried := r.synced().chosen()
			Expect(retried).To(HaveLen(1))
			Expect(r.says(NewMachine("pool", retried[0]))).To(failing)
		})

		It("gives the error of a NodeClaim that could not even be created", func() {
			r := extendedOn(refusingLaunchesIn("pool"), cappedAt(5))
			Expect(r.loop().Reconcile(ctx)).Error().To(HaveOccurred())
			Expect(r.synced().chosen()).To(BeEmpty())
			Expect(r.says(machines[0])).To(MatchRegexp(`^ReplacementFailing: .* failed: "creating node claim, no quota"\. The next`))
		})

		It("gives the end of the back-off under a cap, which an edit of the pool cuts short", Label("wayout:mendLaunch"), func() {
			r := extended(cappedAt(5))
			r.failLaunch(r.disrupt())
			Expect(r.synced().chosen()).To(BeEmpty())
			nextTry := words.Time(clock.Now().Add(time.Minute))
			Expect(r.says(machines[0])).To(HaveSuffix("The next try is at %s.", nextTry))
			r.expectAdvice("n0", "mendLaunch")
			change(pool, Require(corev1.LabelTopologyZone, ZoneB))
			editStatus(pool, func(pool *v1.NodePool) {
				pool.StatusConditions().SetTrue(v1.ConditionTypeValidationSucceeded)
				pool.StatusConditions().SetTrue(v1.ConditionTypeNodeClassReady)
			})
			annotate(machines[0].Claim, apis.DeprovisioningPriorityAnnotationKey, "1")
			r.seeGo("n0")
		})
	})

	It("names the booting node that a drifted node's pods would move to", Label("wayout:waitForBoot"), func() {
		create(Pool("pool", ConsolidateAfter("Never")))
		m, booting := NewMachine("pool", "a", Drifted, using("3")), NewMachine("pool", "booting")
		delete(booting.Node.Labels, v1.NodeInitializedLabelKey)
		join(m, booting)
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(m)).To(Equal("AwaitingReplacement: " + drifted +
			"The pods would move to a node that is still starting, and Karpenter waits until it is ready: NodeClaim booting."))
		r.expectAdvice("a", "waitForBoot")
		patch(booting.Node, `{"metadata":{"labels":{%q:"true"}}}`, v1.NodeInitializedLabelKey)
		Expect(r.says(m)).To(HavePrefix("Eligible"))
		r.seeGo("a")
	})

	It("names a node's own replacement once that has been starting for a minute", func() {
		create(Pool("pool", ConsolidateAfter("Never")))
		m := NewMachine("pool", "a", Drifted, Busy)
		join(m)
		r := extended()
		Expect(r.chosen()).To(ConsistOf("a"))
		Expect(r.says(m)).To(HavePrefix("Disrupting"))
		clock.Step(time.Minute)
		Expect(r.says(m)).To(And(HavePrefix("AwaitingReplacement"), HaveSuffix("NodeClaim %s.", launched()[0].Name)))
	})

	It("names the pod that keeps an empty node nominated", Label("wayout:waitForNominated"), func() {
		create(Pool("pool"))
		m, pod := NewMachine("pool", "a", Consolidatable), Pod(Named("unbound"), Unschedulable)
		join(m)
		create(pod)
		r := extended()
		Expect(r.launches()).To(BeZero())
		r.explain()
		Expect(conditionOf(m).Message).To(Equal("Wanted gone: empty. Karpenter keeps the node's room for default/unbound."))
		r.expectAdvice("a", "waitForNominated")
		remove(pod)
		clock.Step(time.Minute)
		r.seeGo("a")
	})

	It("says that the pod without a place is on another node, and lists the node", Label("wayout:finishOtherDrain"), func() {
		create(Pool("pool"), Pool("static", Replicas(0)), PDB("pinned", "pinned"))
		m := NewMachine("pool", "a", Consolidatable, Busy)
		join(m, anchor())
		other := draining("static", "other", Running(Pod(App("pinned"), Selecting(v1.NodePoolLabelKey, "static"))))
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(m)).To(Equal("NoPlaceToMovePods: Karpenter moves no more pods while one that is on another node has no place to go: default/other-0, on draining other."))
		Expect(sh.out("why")).To(MatchRegexp(`\na +pool .*NoPlaceToMovePods .*on draining other`))
		r.expectAdvice("a", "finishOtherDrain")
		remove(other.Pods[0])
		r.seeGo("a")
	})

	It("lists a drifted node whose pool's limits have no room for a replacement", func() {
		create(Pool("pool", func(pool *v1.NodePool) { pool.Spec.Limits = v1.Limits{corev1.ResourceCPU: resource.MustParse("6")} }))
		join(NewMachine("pool", "a", Drifted, using("3")), NewMachine("pool", "b", using("3")))
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		r.explain()
		Expect(sh.out("why")).To(MatchRegexp(`\na +pool .*NoPlaceToMovePods +drifted; .*the limits of NodePool pool leave no room`))
	})

	It("names the scheduled budget that holds a node, and its end", Label("wayout:waitForSchedule"), func() {
		// The plugin goes by the real time.
		start := time.Now().UTC().Truncate(time.Minute)
		schedule, end := fmt.Sprintf("%d %d * * *", start.Minute(), start.Hour()), start.Add(10*time.Minute)
		clock.SetTime(end.Add(-2 * time.Minute))
		create(Pool("pool", func(pool *v1.NodePool) {
			pool.Spec.Disruption.Budgets = []v1.Budget{
				{Nodes: "10"}, {Nodes: "0", Schedule: &schedule, Duration: &metav1.Duration{Duration: 10 * time.Minute}},
				{Nodes: "0", Reasons: []v1.DisruptionReason{v1.DisruptionReasonEmpty}},
			}
		}))
		m := NewMachine("pool", "a", Drifted, Busy)
		join(m)
		r := extended()
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(m)).To(HaveSuffix("allows no disruption now, by the schedule %q, until %s.", schedule, words.Time(end)))
		r.expectAdvice("a", "waitForSchedule")
		clock.SetTime(end)
		r.seeGo("a")
	})

	It("lists no node that is merely running jobs", func() {
		create(Pool("pool", ConsolidateAfter("1h")))
		join(append(Alike(6, "pool", "job", Working), NewMachine("pool", "held", Busy, DoNotDisrupt))...)
		extended().explain()
		Expect(sh.out("why")).To(MatchRegexp(`^NODE.*\nheld .*\n6 other nodes are needed \(--all\).\n$`))
	})

	It("says when a node expires", func() {
		create(Pool("pool"))
		m := NewMachine("pool", "a", Busy, DoNotDisrupt)
		m.Claim.Spec.ExpireAfter = v1.MustParseNillableDuration("720h")
		join(m)
		expiry := words.Time(m.Claim.CreationTimestamp.Add(720 * time.Hour))
		Expect(extended().says(m)).To(HaveSuffix(" The node expires at %s.", expiry))
		Expect(sh.out("why a")).To(And(MatchRegexp(`Expires: +%s`, expiry), ContainSubstring("Not wanted gone.")))
	})

	It("tells who can remove a node that no pool manages", Label("wayout:removeByHand"), func() {
		pool, m := Pool("gone"), NewMachine("gone", "a")
		create(pool)
		join(m)
		r := extended()
		remove(pool)
		r.expectAdvice("a", "removeByHand")
		remove(m.Claim, m.Node)
		Expect(sh.run("why a")).To(failWith(4, "no Node or NodeClaim"))
	})
})

var _ = It("The log has one line for each decision that changes, and none while the cluster is idle", func() {
	create(Pool("pool"))
	m := NewMachine("pool", "a", Consolidatable, DoNotDisrupt, Busy)
	join(m)
	var lines []string
	ctx = log.IntoContext(ctx, funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	r := extended()
	passes := func() []string {
		lines = nil
		for range 3 {
			r.reconcile("scaledown.status", "scaledown.completion", "static.deprovisioning")
			r.disrupt()
			clock.Step(time.Minute)
		}
		return lines
	}
	Expect(passes()).To(BeEmpty())
	finish(m.Pods[0])
	Expect(passes()).To(ConsistOf(HaveSuffix(
		`"msg"="decision changed" "node"="a" "nodeClaim"="a" "pool"="pool" "cause"="Empty" "step"="Keep" "blockers"=["ScaleDownDisabledAnnotation"]`)))
	Expect(passes()).To(BeEmpty())
})
