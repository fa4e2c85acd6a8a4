package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A static pool that shrinks by one gives up", func() {
	shrink := func(machines ...*Machine) []string {
		GinkgoHelper()
		create(Pool("pool", Replicas(len(machines)-1)))
		extended().settle()
		return deleted()
	}

	It("a drifted node before its equal, though that is newer and cheaper to disrupt", func() {
		machines := []*Machine{NewMachine("pool", "old", Busy, Busy, Drifted), NewMachine("pool", "new", Busy)}
		join(machines...)
		Expect(shrink(machines...)).To(ConsistOf("old"))
	})

	DescribeTable("an idle node before one whose pod is shutting down", func(elapsed time.Duration, want string) {
		machines := []*Machine{NewMachine("pool", "a-stopping", Busy), NewMachine("pool", "b-idle")}
		join(machines[1])
		join(machines[0])
		Expect(kube.Delete(ctx, machines[0].Pods[0], client.GracePeriodSeconds(3600))).To(Succeed())
		clock.SetTime(time.Now().Add(elapsed))
		Expect(shrink(machines...)).To(ConsistOf(want))
	},
		Entry("within its grace period", time.Minute, "b-idle"),
		Entry("but not after it", 2*time.Hour, "a-stopping"),
	)

	DescribeTable("the node of a pod that the eviction API lets past a closed PodDisruptionBudget", func(state PodOption) {
		pdb := PDB("web", "web")
		pdb.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 2, DesiredHealthy: 2, ExpectedPods: 3, ObservedGeneration: 1}
		ready := func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		// The second pod would put it last among equals.
		machines := append(Alike(2, "pool", "healthy", Running(Pod(App("web"), ready))), NewMachine("pool", "sick", Running(Pod(App("web"), state)), Busy))
		create(pdb)
		join(machines...)
		evict := func(m *Machine) error {
			return kube.SubResource("eviction").Create(ctx, m.Pods[0], &policyv1.Eviction{}, client.DryRunAll)
		}
		Expect(evict(machines[0])).To(MatchError(apierrors.IsTooManyRequests, "IsTooManyRequests"))
		Expect(evict(machines[2])).To(Succeed())
		Expect(shrink(machines...)).To(ConsistOf("sick"))
	},
		Entry("for being unready", func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		}),
		Entry("for being pending", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodPending }),
	)

	It("a node that never initialized, once its repair has been abandoned", func() {
		sick := NewMachine("pool", "sick", NotReady, Condition(v1.ConditionTypeDisruptionReason))
		delete(sick.Node.Labels, v1.NodeInitializedLabelKey)
		create(Pool("pool", Replicas(1)))
		join(sick, NewMachine("pool", "replacement"))
		r := extended()
		r.disrupt()
		r.settle()
		Expect(deleted()).To(ConsistOf("sick"))
	})
})

var _ = Describe("A remove that waits for jobs", func() {
	var pool *v1.NodePool
	var a, b, c *Machine
	var r rig

	// The order would take the idle nodes.
	BeforeEach(func() {
		pool = Pool("pool", Replicas(4))
		a, b, c = NewMachine("pool", "a", Working), NewMachine("pool", "b", Working), NewMachine("pool", "c")
		create(pool)
		join(a, b, c, NewMachine("pool", "d"))
		r = extended()
	})
	// asReleased is the one write of the released plugin.
	asReleased := func() {
		patch(pool, `{"metadata":{"annotations":{%q:"%s,%s"}},"spec":{"replicas":2}}`, marks.RemoveNextAnnotationKey, a.Claim.UID, b.Claim.UID)
		r.settle()
	}
	finishJobs := func() []string {
		finish(a.Pods[0])
		finish(b.Pods[0])
		extended().settle()
		return deleted()
	}

	It("still takes both its nodes after another has been lost", func() {
		asReleased()
		remove(c.Claim, c.Node)
		extended().settle()
		Expect(closed()).To(ConsistOf("a", "b"))
		Expect(finishJobs()).To(ConsistOf("a", "b"))
	})

	It("is taken over from the list on the pool, which is then erased", func() {
		asReleased()
		Expect(fresh(pool).Annotations).NotTo(HaveKey(marks.RemoveNextAnnotationKey))
		extended().settle()
		Expect(deleted()).To(BeEmpty())
		Expect(finishJobs()).To(ConsistOf("a", "b"))
	})

	It("outlasts a rewrite that comes before the controller has seen it", func() {
		announceExtension()
		newShell().out("remove a b --yes")
		unannotate(pool, marks.RemoveNextAnnotationKey)
		r.settle()
		Expect(deleted()).To(BeEmpty())
		Expect(finishJobs()).To(ConsistOf("a", "b"))
	})

	DescribeTable("is taken back, with a Warning, as far as replicas rise", func(replicas int, kept string, goes ...string) {
		asReleased()
		scale(pool, replicas)
		r.settle()
		Expect(published("RemoveTakenBack")).To(ConsistOf(ContainSubstring("takes back kubectl scaledown remove for " + kept + ". ")))
		Expect(closed()).To(ConsistOf(goes))
		Expect(finishJobs()).To(ConsistOf(goes))
		scale(pool, replicas-1)
		annotate(c.Claim, apis.DeprovisioningPriorityAnnotationKey, "1")
		r.settle()
		Expect(deleted()).To(ConsistOf(append(goes, "c")))
	},
		Entry("whole", 4, "a, b"),
		Entry("in part", 3, "a", "b"),
	)

	It("takes its group, though a new node has the group's label", func() {
		change(pool, ByRack)
		for _, m := range []*Machine{a, b} {
			patch(m.Node, `{"metadata":{"labels":{%q:"x"}}}`, RackLabel)
		}
		asReleased()
		remove(c.Claim, c.Node)
		join(member("new"))
		Expect(finishJobs()).To(ConsistOf("a", "b"))
	})

	DescribeTable("prints the GitOps way where replicas belong to", func(manager string, warns bool) {
		Expect(kube.Patch(ctx, pool, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":5}}`)), client.FieldOwner(manager))).To(Succeed())
		join(NewMachine("pool", "e"))
		announceExtension()
		advice := And(ContainSubstring("field manager "+manager+" owns spec.replicas"),
			ContainSubstring("kubectl annotate nodeclaim a karpenter.sh/remove=true"), ContainSubstring("replicas to 4 in Git"))
		Expect(newShell().out("remove a --yes")).To(lo.Ternary(warns, advice, Not(ContainSubstring("Warning"))))
	},
		Entry("another field manager", "kustomize-controller", true),
		Entry("not a command that was typed once", "kubectl-edit", false),
	)
})
