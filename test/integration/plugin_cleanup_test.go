package integration

import (
	"encoding/json"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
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
		annotate(pool, marks.SettingsAnnotationKey, `{"honorClusterAutoscalerAnnotations":true}`)
	})

	It("takes away all that is ours and nothing else, and is safe to repeat", func() {
		annotate(pool, marks.RemovingAnnotationKey, "gone")
		annotate(pool, marks.RemoveNextAnnotationKey, "gone")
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
		Expect(fresh(pool).Annotations).To(HaveKey(marks.SettingsAnnotationKey))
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
		annotate(pool, marks.RemovingAnnotationKey, string(m.Claim.UID))
		annotate(pool, marks.RemoveNextAnnotationKey, string(b.Claim.UID))
		Expect(sh.out(cleanup)).To(And(ContainSubstring("Delete the rest yourself: a\n"), ContainSubstring("may take other nodes than b\n")))
	})

	It("refuses while the extension answers for any pool, and leaves no probe on the others", func() {
		other := Pool("another-provider")
		other.Spec.Template.Spec.NodeClassRef.Kind = "OtherNodeClass"
		create(other)
		answerProbes()
		Expect(sh.run("cleanup")).To(And(HaveField("Code", 3), HaveField("Err", ContainSubstring("the extension is running"))))
		Expect(fresh(other).Annotations).To(BeEmpty())
		Expect(fresh(m.Node).Annotations).To(HaveKey(ours))
	})
})
