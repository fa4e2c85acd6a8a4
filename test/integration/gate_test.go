package integration

import (
	"context"
	"errors"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	"github.com/karpenter-scaledown/scaledown/internal/core/gate"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A removal that waits for its replacement", func() {
	var pool *v1.NodePool
	var m *Machine
	begin := func(options ...MachineOption) (rig, []*coredisruption.Command) {
		GinkgoHelper()
		pool, m = Pool("pool", ConsolidateAfter("Never")), NewMachine("pool", "a", append(options, Drifted, Busy)...)
		create(pool)
		join(m)
		r := extended()
		commands := r.disrupt()
		Expect(commands).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
		return r.settle(), commands
	}
	protectPod := func() { annotate(m.Pods[0], v1.DoNotDisruptAnnotationKey, "true") }

	for name, ready := range map[string]func(){"once that is ready": initializeLaunched, "while that boots": func() {}} {
		DescribeTable("is given up "+name+", and blames no launch, after", func(protect func(), reason apis.Reason) {
			r, commands := begin()
			protect()
			ready()
			r.execute(commands)
			Expect(deleted()).To(BeEmpty())
			Expect(part[queue](r).GetCommands()).To(BeEmpty())
			Expect(fresh(m.Node).Spec.Taints).NotTo(ContainElement(v1.DisruptedNoScheduleTaint))
			r.after(time.Minute)
			Expect(conditionOf(m).Reason).To(BeEquivalentTo(reason))
			Expect(storedRemovals()).To(ContainElement(And(
				inPhase(v1alpha1.PhaseGivenUp), HaveField("Status.Message", HavePrefix(string(reason))), HaveField("Status.FailedLaunches", BeZero()),
			)))
		},
			Entry("do-not-disrupt on a pod", protectPod, apis.ReasonDoNotDisruptPod),
			Entry("do-not-disrupt on the Node", func() { annotate(m.Node, v1.DoNotDisruptAnnotationKey, "true") }, apis.ReasonScaleDownDisabledAnnotation),
			Entry("a pod has become on-completion", func() { annotate(m.Pods[0], apis.SafeToEvictAnnotationKey, apis.OnCompletion) }, apis.ReasonAwaitingCompletion),
		)
	}

	DescribeTable("goes on, as its start would have,", func(meanwhile func(), options ...MachineOption) {
		r, commands := begin(options...)
		meanwhile()
		initializeLaunched()
		r.execute(commands)
		Expect(deleted()).To(ConsistOf("a"))
	},
		Entry("past do-not-disrupt on a pod under real drift and a terminationGracePeriod", protectPod, Grace(time.Hour)),
		Entry("past a budget of 0, since it has had no surge", func() { change(pool, Budget("0")) }),
	)
})

var _ = Describe("The gate", func() {
	It("still puts a group on record whose command took minutes to start", func() {
		create(Pool("pool", ByRack))
		join(member("a"), member("b"))
		var r rig
		slow := sync.OnceFunc(func() {
			clock.Step(3 * time.Minute)
			r.explain()
		})
		r = extendedOn(interceptor.NewClient(refusing("b").(client.WithWatch), interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, object client.Object, p client.Patch, opts ...client.PatchOption) error {
				if _, tainting := object.(*corev1.Node); tainting {
					slow()
				}
				return c.Patch(ctx, object, p, opts...)
			},
		}))
		r.execute(r.disrupt())
		Expect(deleted()).To(ConsistOf("a"))
		rollForward()
		Expect(deleted()).To(ConsistOf("a", "b"))
	})

	It("deletes no node that the ledger does not know", func() {
		m := NewMachine("pool", "a", Consolidatable)
		create(Pool("pool"))
		join(m)
		elsewhere := extended().disrupt()
		Expect(elsewhere).To(HaveLen(1))
		r := extended()
		Expect(part[gate.Queue](r).StartCommand(ctx, elsewhere[0])).To(Succeed())
		r.execute(elsewhere)
		Expect(deleted()).To(BeEmpty())
		Expect(part[queue](r).GetCommands()).To(BeEmpty())
		r.synced().seeGo("a")
	})
})

var _ = Describe("A static pool under a cap", func() {
	DescribeTable("shrinks though the taint of the nodes that wait", func(answer error) {
		pool := Pool("pool", Replicas(0))
		create(pool)
		join(Alike(2, "pool", "n", Busy)...)
		r := extendedOn(interceptor.NewClient(kube, interceptor.Funcs{
			Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
				return answer
			},
		}), cappedAt(1))
		r.reconcile("static.deprovisioning")
		Expect(deleted()).To(HaveLen(1))
	}, Entry("is refused", errForbidden), Entry("fails in a webhook", apierrors.NewInternalError(errors.New("failed calling webhook"))))

	It("leaves drift nothing to simulate while its choice fills the cap", func() {
		pool := Pool("static", Replicas(0))
		create(pool, Pool("pool", ConsolidateAfter("Never")))
		join(append(Alike(3, "pool", "n", Drifted, Busy), NewMachine("static", "a"))...)
		simulations := 0
		counting := onSimulation(func() { simulations++ }).(client.WithWatch)
		r := extendedOn(interceptor.NewClient(counting, interceptor.Funcs{
			Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
				return apierrors.NewTimeoutError("too slow", 0)
			},
		}), cappedAt(1))
		Expect(part[*static.Controller](r).Reconcile(ctx, fresh(pool))).Error().To(HaveOccurred())
		Expect(r.chosen()).To(BeEmpty())
		Expect(simulations).To(BeZero())
		clock.Step(3 * time.Minute)
		scale(pool, 1)
		Expect(r.chosen()).To(HaveLen(1))
		Expect(simulations).NotTo(BeZero())
	})
})

var _ = It("The mark of a remove that never lowered replicas is the one that another edit of the pool takes back", func() {
	pool, earlier, killed := Pool("pool", Replicas(2)), NewMachine("pool", "a", Working), NewMachine("pool", "b")
	create(pool)
	join(earlier, killed, NewMachine("pool", "c"))
	for m, request := range map[*Machine]*marks.Request{
		earlier: marks.RequestFor(pool, ""), killed: {Replicas: 1, Generation: pool.Generation + 1, Pool: pool.UID},
	} {
		Expect(kube.Patch(ctx, m.Claim, client.RawPatch(types.MergePatchType, marks.RequestPatch(m.Claim, request)))).To(Succeed())
	}
	change(pool, Budget("7"))
	extended().settle()
	Expect(deleted()).To(BeEmpty())
	Expect(closed()).To(ConsistOf("a"))
})

var _ = It("The mark of a remove that was killed names its node for five minutes at most", func() {
	pool, marked := Pool("pool", Replicas(2)), NewMachine("pool", "marked", Busy)
	create(pool)
	join(marked, NewMachine("pool", "idle"))
	request := &marks.Request{Replicas: 1, Generation: pool.Generation + 1, Pool: pool.UID}
	Expect(kube.Patch(ctx, marked.Claim, client.RawPatch(types.MergePatchType, marks.RequestPatch(marked.Claim, request)))).To(Succeed())
	r := extended().settle().after(5*time.Minute - time.Second)
	Expect(fresh(marked.Claim).Annotations).To(HaveKey(marks.RemoveRequestedAnnotationKey))
	r.after(time.Second)
	scale(pool, 1)
	r.settle()
	Expect(deleted()).To(ConsistOf("idle"))
})
