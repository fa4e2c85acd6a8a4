package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A turn whose pod does not start again", func() {
	var (
		r         rig
		web       Service
		pool      *v1.NodePool
		next, bad *Machine
	)
	BeforeEach(func() {
		// The API server dates the new node.
		clock.SetTime(time.Now().Add(-time.Minute))
		web = NewService("web", 2)
		create(web.ReplicaSet)
		pool = Pool("pool", ZoneByZone, ConsolidateAfter("Never"), Require(corev1.LabelTopologyZone, ZoneA, ZoneB))
		first := NewMachine("pool", "first", Drifted, Running(web.Pod("")))
		next = NewMachine("pool", "next", Drifted, Zone(ZoneB), Running(web.Pod("")))
		create(pool)
		join(first, next, anchor())
		r = extended()
		r.seeGo("first")
		bad = NewMachine("pool", "bad", Running(web.Starting("")))
		join(bad)
		clock.Step(2 * time.Minute)
		r.terminate(first).after(time.Minute)
		Expect(r.chosen()).To(BeEmpty())
	})

	It("stops the rollout through a restart, warns after ten minutes, and goes on once the pod is Ready", Label("wayout:mendOrWaive"), func() {
		Expect(conditionOf(next)).To(And(HaveField("Reason", "AwaitingRecovery"), HaveField("Message", ContainSubstring("not Ready: default/bad-0"))))
		r.expectAdvice("next", "mendOrWaive")
		Expect(newShell().out("status")).To(ContainSubstring("2 new, 1 left, awaiting recovery"))
		Expect(published(apis.EventNotRecovering)).To(BeEmpty())
		r = extended().after(10 * time.Minute)
		Expect(r.chosen()).To(BeEmpty())
		Expect(published(apis.EventNotRecovering)).To(ConsistOf(And(HavePrefix("NodePool/pool"), ContainSubstring("default/bad-0"))))
		Expect(fresh(pool).Status.Conditions).To(ContainElement(And(HaveField("Type", apis.ConditionTypeScaleDownBlocked), HaveField("Reason", "AwaitingRecovery"))))
		Expect(poolGauge("recovery_wait_seconds")).To(HaveKeyWithValue("", BeNumerically(">=", 600)))
		Expect(poolGauge("rollout_nodes")).To(Equal(map[string]float64{"left": 1, "underway": 0, "up_to_date": 2}))
		editStatus(bad.Pods[0], Ready)
		r.seeGo("next")
	})

	It("stops it though its record is lost while no controller runs", func() {
		Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
		r = extended().after(time.Hour)
		Expect(r.chosen()).To(BeEmpty())
		editStatus(bad.Pods[0], Ready)
		r.seeGo("next")
	})

	It("is waived by resume --nodepool, but not by one that ends a pause", func() {
		create(Pause("pool", "Never"))
		sh := newShell()
		Expect(sh.out("resume --nodepool=pool")).To(ContainSubstring("kubectl scaledown resume --nodepool=pool waives that wait"))
		Expect(sh.out("resume")).To(ContainSubstring("Nothing was changed."))
		Expect(r.chosen()).To(BeEmpty())
		Expect(sh.out("resume --nodepool=pool")).To(HavePrefix("Waived: "))
		r.seeGo("next")
	})

	DescribeTable("goes on without the pod only if its workload", func(change func()) {
		remove(bad.Pods[0])
		Expect(r.after(time.Hour).chosen()).To(BeEmpty())
		change()
		r.after(time.Minute).seeGo("next")
	},
		Entry("is scaled down", func() { patch(web.ReplicaSet, `{"spec":{"replicas":1}}`) }),
		Entry("is deleted", func() { remove(web.ReplicaSet) }),
	)

	It("has its node replaced when that drifts again, past the budget that the pod has closed", func() {
		pdb := BusyPDB("web", "web", time.Minute)
		create(pdb)
		editStatus(bad.Pods[0], func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodPending })
		claim := fresh(bad.Claim)
		claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted)
		Expect(kube.Status().Update(ctx, claim)).To(Succeed())
		clock.Step(core.PollingPeriod)
		r.seeGo("bad")
		Expect(deleted()).To(ConsistOf("bad"))
	})
})
