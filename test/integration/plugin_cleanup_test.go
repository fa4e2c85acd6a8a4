package integration

import (
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The plugin's cleanup", func() {
	const (
		cleanup = "cleanup --timeout=1ms"
		ours    = "example.com/" + apis.UnremovableReasonAnnotationName
		foreign = "other.example.com/" + apis.UnremovableReasonAnnotationName
	)
	var sh *shell
	var pool *v1.NodePool
	var m *Machine
	BeforeEach(func() {
		sh, pool = newShell(), Pool("gpu", Replicas(1), Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		m = NewMachine("gpu", "a", Priority(5), Tainted(inventory.Closed, time.Minute), atReplicasReported, OnNode(foreign, "theirs"),
			OnClaim(marks.SuccessorOfAnnotationKey, "old"), OnNode(marks.SuccessorOfAnnotationKey, "old"))
		m.Node.Spec.Taints = append(m.Node.Spec.Taints, corev1.Taint{Key: "mine", Effect: corev1.TaintEffectNoSchedule},
			corev1.Taint{Key: apis.DriftedTaintKey, Effect: corev1.TaintEffectPreferNoSchedule})
		m.Node.Status.Conditions = append(m.Node.Status.Conditions, corev1.NodeCondition{Type: apis.ConditionTypeDisruptionBlocked, Status: corev1.ConditionTrue})
		create(pool)
		join(m)
		mirrored := m.Node.DeepCopy()
		mirrored.Annotations[ours] = "AwaitingCompletion"
		Expect(kube.Patch(ctx, mirrored, client.MergeFrom(m.Node), client.FieldOwner(marks.FieldOwner))).To(Succeed())
		storeLease(presence.OfExtension(marks.Settings{HonorClusterAutoscalerAnnotations: true}, sets.New(kwokKind)), time.Now().Add(-time.Hour))
	})

	It("takes away all that is ours and nothing else, and is safe to repeat", func() {
		for _, key := range marks.OnNodePools {
			annotate(pool, key, "left by an earlier release")
		}
		Expect(sh.out(cleanup)).To(MatchRegexp(`Node a +taint karpenter.sh/drifted, taint karpenter.sh/awaiting-completion, annotation example.com/`))
		claim, node := fresh(m.Claim), fresh(m.Node)
		Expect(lo.Keys(fresh(pool).Annotations)).To(ConsistOf(apis.JobsRunToCompletionAnnotationKey))
		Expect(lo.Keys(claim.Annotations)).To(ConsistOf(apis.DeprovisioningPriorityAnnotationKey))
		Expect(lo.Keys(node.Annotations)).To(ConsistOf(foreign))
		Expect(node.Spec.Taints).To(ConsistOf(HaveField("Key", "mine")))
		Expect(node.Status.Conditions).To(ConsistOf(HaveField("Type", corev1.NodeReady)))
		Expect(claim.Status.Conditions).To(And(HaveLen(4), Not(ContainElement(HaveField("Type", apis.ConditionTypeDisruptionBlocked)))))
		Expect(sh.out(cleanup + " -o json")).To(MatchJSON(`{"dryRun": false, "cleaned": [], "unprotected": [], "warnings": []}`))
	})

	It("does not claim success when it is interrupted, and finishes when repeated", func() {
		sh.interruptAt("taints")
		Expect(sh.run(cleanup)).To(failWith(130, "safe to repeat"))
		Expect(leaseFor(kwokKind).Settings.HonorClusterAutoscalerAnnotations).To(BeTrue())
		Expect(sh.out(cleanup)).To(ContainSubstring("taint " + apis.AwaitingCompletionTaintKey))
	})

	It("keeps a condition that core writes at the same moment", func() {
		sh.beforeWrite(v1.ConditionTypeLaunched, func() {
			claim := fresh(m.Claim)
			claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted)
			Expect(kube.Status().Update(ctx, claim)).To(Succeed())
		})
		sh.out(cleanup)
		Expect(inventory.IsTrue(fresh(m.Claim), v1.ConditionTypeDrifted)).To(BeTrue())
		Expect(inventory.Condition(fresh(m.Claim), apis.ConditionTypeDisruptionBlocked)).To(BeNil())
	})

	It("lists the running pods that lose their protection", func() {
		for _, pod := range []*corev1.Pod{
			Pod(Named("completing"), OnCompletion), Pod(Named("job"), OfJob), Pod(Named("unsafe"), Annotated(apis.SafeToEvictAnnotationKey, "false")),
			Pod(Named("legacy"), Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false")),
			Pod(Named("both"), OnCompletion, Protected), Pod(Named("done"), OnCompletion, Finished), Pod(Named("plain")), Pod(Named("core"), Protected),
		} {
			bind(m, pod)
		}
		type pod struct{ Name, Key string }
		var listed []pod
		Expect(json.Unmarshal([]byte(sh.field(cleanup, "unprotected")), &listed)).To(Succeed())
		Expect(listed).To(ConsistOf(pod{"completing", apis.SafeToEvictAnnotationKey}, pod{"job", apis.JobsRunToCompletionAnnotationKey},
			pod{"unsafe", apis.SafeToEvictAnnotationKey}, pod{"legacy", apis.AutoscalerSafeToEvictAnnotationKey}))
	})

	It("warns of a removal that is half done", func() {
		b := NewMachine("gpu", "b")
		join(b)
		create(recordOf("half", pool, v1alpha1.PhaseCommitted, nodeOf(m), goneNode("z")))
		markForRemoval(b, fresh(pool))
		Expect(sh.out(cleanup)).To(And(ContainSubstring("Delete the rest yourself: a\n"), ContainSubstring("may take other nodes than b\n")))
	})

	It("refuses while an extension runs, also another provider's and with the shortest timeout", func() {
		announce(extensionOf(otherKind))
		Expect(sh.run(cleanup)).To(And(HaveField("Code", 3), HaveField("Err", ContainSubstring("the extension is running"))))
		Expect(fresh(m.Node).Annotations).To(HaveKey(ours))
	})

	It("leaves no record that a controller would act on, and keeps the history", func() {
		b := NewMachine("gpu", "b")
		join(b)
		turn := &v1alpha1.Turn{Since: metav1.Now()}
		done, carrier := recordOf("done", pool, v1alpha1.PhaseRemoved, goneNode("x")), recordOf("carrier", pool, v1alpha1.PhaseGivenUp)
		for _, r := range []*v1alpha1.NodeRemoval{done, carrier} {
			r.Status.Turn, r.Labels[v1alpha1.InUseLabelKey] = turn, "true"
		}
		old := recordOf("old", pool, v1alpha1.PhaseRemoved, goneNode("w"))
		create(old, done, carrier, recordOf("waiting", pool, v1alpha1.PhaseWaiting, nodeOf(m)),
			recordOf("half", pool, v1alpha1.PhaseCommitted, nodeOf(b), goneNode("y")))
		version := fresh(old).ResourceVersion

		preview := sh.field("cleanup --dry-run", "cleaned")
		Expect(sh.sent()).To(HaveEach(HavePrefix("GET ")))
		Expect(sh.field(cleanup, "cleaned")).To(MatchJSON(preview))
		list := &v1alpha1.NodeRemovalList{}
		Expect(kube.List(ctx, list)).To(Succeed())
		Expect(list.Items).To(HaveEach(And(
			HaveField("Labels", Not(HaveKey(v1alpha1.InUseLabelKey))), HaveField("Status.Turn", BeNil()), HaveField("Status.MustFinish", false),
		)))
		Expect(lo.Map(list.Items, func(r v1alpha1.NodeRemoval, _ int) string {
			return fmt.Sprint(r.Name, " ", r.Status.Phase, " ", len(r.Spec.Nodes), " ", r.Spec.Nodes[0].Node)
		})).To(ConsistOf("old Removed 1 w", "done Removed 1 x", "waiting GivenUp 1 a", "half Removed 1 y"))
		Expect(fresh(old).ResourceVersion).To(Equal(version))
		Expect(sh.field("status", "controller")).To(Equal(`"stock"`))
	})

	It("changes nothing without the right to see the records", func() {
		mayDo("blind", []string{"*"}, "nodepools", "nodeclaims", "nodes", "pods", "poddisruptionbudgets", "leases")
		Eventually(sh.run).WithArguments(cleanup + " --as=blind").Should(failWith(1, `cannot list resource "noderemovals"`))
		Expect(fresh(m.Node).Annotations).To(HaveKey(ours))
	})
})
