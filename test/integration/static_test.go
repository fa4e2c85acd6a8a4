package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// scaleDown is one reconcile by a controller that has only just started.
func scaleDown(pool *v1.NodePool, cache client.Reader, live client.Client) error {
	_, err := staticOn(sourceOn(cache), live).Reconcile(ctx, pool.DeepCopy())
	return err
}

// onDelete returns a client of the real API server that hands each delete to a function first.
func onDelete(handle func(object client.Object, proceed func() error) error) client.WithWatch {
	return interceptor.NewClient(kube, interceptor.Funcs{
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, opts ...client.DeleteOption) error {
			return handle(object, func() error { return c.Delete(ctx, object, opts...) })
		},
	})
}

var _ = Describe("Static scale-down", func() {
	var pool *v1.NodePool
	BeforeEach(func() {
		pool = Pool("gpu", Replicas(2))
		create(pool)
	})

	It("removes an annotated busy node before an empty one, and says why", func() {
		join(NewMachine("gpu", "a"), NewMachine("gpu", "b", Busy), NewMachine("gpu", "x", Busy, Priority(100)))
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(deleted()).To(ConsistOf("x"))
		const why = "Chosen to scale NodePool gpu to 2: priority 100, needs evictions; goes before a (empty)"
		Expect(published(apis.EventScaleDownSelected)).To(ConsistOf("NodeClaim/x: "+why, "Node/x: "+why))
	})

	It("reaches its replicas through protected nodes, whatever the budget", func() {
		patch(pool, `{"spec":{"disruption":{"budgets":[{"nodes":"0"}]}}}`)
		join(Alike(4, "gpu", "n", DoNotDisrupt)...)
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(deleted()).To(HaveLen(2))
	})

	It("does not count a node that drift is replacing", func() {
		join(NewMachine("gpu", "a"), NewMachine("gpu", "old", Condition(v1.ConditionTypeDisruptionReason)), NewMachine("gpu", "new", Unlaunched))
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(deleted()).To(BeEmpty())
	})

	It("removes the replacement once drift has given up", func() {
		old := NewMachine("gpu", "old", Condition(v1.ConditionTypeDisruptionReason))
		join(NewMachine("gpu", "a"), old, NewMachine("gpu", "new", Unlaunched))
		m := newManager()
		run(m, staticOn(sourceOn(m.GetClient()), kube))
		Consistently(deleted).Should(BeEmpty())
		Expect(old.Claim.StatusConditions().Clear(v1.ConditionTypeDisruptionReason)).To(Succeed())
		Expect(kube.Status().Update(ctx, old.Claim)).To(Succeed())
		Eventually(deleted).Should(ConsistOf("new"))
	})

	It("leaves another provider's pool alone", func() {
		foreign := Pool("foreign", Replicas(0))
		foreign.Spec.Template.Spec.NodeClassRef.Group = "other.example"
		create(foreign)
		join(NewMachine("foreign", "a"))
		Expect(scaleDown(foreign, kube, kube)).To(Succeed())
		Expect(deleted()).To(BeEmpty())
	})

	DescribeTable("honours what the cache has not seen yet",
		func(want string, write func(a, b, c *Machine)) {
			// By the cache, b goes.
			a, b, c := NewMachine("gpu", "a", Running(Pod(Protected))), NewMachine("gpu", "b", Busy, Busy), NewMachine("gpu", "c", Busy, Busy, Busy)
			join(a, b, c)
			stale := frozenCache()
			write(a, b, c)
			Expect(scaleDown(pool, stale, kube)).To(Succeed())
			Expect(deleted()).To(ConsistOf(want))
		},
		Entry("nothing", "b", func(_, _, _ *Machine) {}),
		Entry("a NodeClaim's priority", "c", func(_, _, c *Machine) { annotate(c.Claim, apis.DeprovisioningPriorityAnnotationKey, "1") }),
		Entry("a Node's priority", "c", func(_, _, c *Machine) { annotate(c.Node, apis.DeprovisioningPriorityAnnotationKey, "1") }),
		Entry("a cordon", "c", func(_, _, c *Machine) { patch(c.Node, `{"spec":{"unschedulable":true}}`) }),
		Entry("a protected Node", "c", func(_, b, _ *Machine) { annotate(b.Node, v1.DoNotDisruptAnnotationKey, "true") }),
		Entry("a protected pod", "c", func(_, b, _ *Machine) { annotate(b.Pods[0], v1.DoNotDisruptAnnotationKey, "true") }),
		Entry("a pod's protection lifted", "a", func(a, _, _ *Machine) { unannotate(a.Pods[0], v1.DoNotDisruptAnnotationKey) }),
		Entry("a node deleted by hand", "c", func(_, _, c *Machine) { Expect(kube.Delete(ctx, c.Claim)).To(Succeed()) }),
	)

	It("does not act on replicas that have since been raised", func() {
		join(Alike(4, "gpu", "n")...)
		stale := pool.DeepCopy()
		scale(pool, 4)
		Expect(scaleDown(stale, kube, kube)).To(Succeed())
		Expect(deleted()).To(BeEmpty())
	})

	It("stops a large scale-down that is taken back", func() {
		join(Alike(32, "gpu", "n")...)
		var once sync.Once
		Expect(scaleDown(pool, kube, onDelete(func(_ client.Object, proceed func() error) error {
			once.Do(func() { scale(pool, 32) })
			return proceed()
		}))).To(Succeed())
		Expect(deleted()).To(HaveLen(20))
	})

	It("retries a refused delete and takes no other node instead", func() {
		join(NewMachine("gpu", "a"), NewMachine("gpu", "b"), NewMachine("gpu", "x", Priority(1)))
		refusing := onDelete(func(client.Object, func() error) error { return errors.New("refused") })
		Expect(scaleDown(pool, kube, refusing)).To(MatchError("deleting nodeclaim x, refused"))
		Expect(published(apis.EventScaleDownSelected)).To(BeEmpty())
		Expect(scaleDown(pool, kube, kube)).To(Succeed())
		Expect(deleted()).To(ConsistOf("x"))
	})

	It("spares a new NodeClaim that has taken the chosen one's name", func() {
		x := NewMachine("gpu", "x", Unlaunched)
		x.Claim.Finalizers = nil
		join(NewMachine("gpu", "a"), NewMachine("gpu", "b"), x)
		Expect(scaleDown(pool, kube, onDelete(func(_ client.Object, proceed func() error) error {
			Expect(kube.Delete(ctx, x.Claim)).To(Succeed())
			join(NewMachine("other", "x", Unlaunched))
			return proceed()
		}))).To(MatchError(ContainSubstring("UID")))
		Expect(deleted()).To(BeEmpty())
	})

	It("never goes below replicas through restarts, a stale cache, lost replies and concurrent scaling", func() {
		const size = 24
		random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
		scale(pool, size)
		join(Alike(size, "gpu", "n")...)
		stale, lowest := frozenCache(), size
		var mu sync.Mutex
		unreliable := onDelete(func(_ client.Object, proceed func() error) error {
			mu.Lock()
			defer mu.Unlock()
			switch random.IntN(4) {
			case 0:
				return errors.New("refused")
			case 1:
				return errors.Join(proceed(), errors.New("reply lost"))
			case 2:
				scale(pool, size)
			}
			return proceed()
		})
		seen := []*v1.NodePool{pool.DeepCopy()}
		for step := range 40 {
			if random.IntN(2) == 0 {
				replicas := size - random.IntN(step/2+2)
				scale(pool, replicas)
				lowest, seen = min(lowest, replicas), append(seen, pool.DeepCopy())
			}
			_ = scaleDown(seen[max(0, len(seen)-1-random.IntN(2))], stale, unreliable)
			Expect(size-len(deleted())).To(BeNumerically(">=", lowest), fmt.Sprint("step ", step))
		}
		scale(pool, lowest)
		Expect(scaleDown(pool, stale, kube)).To(Succeed())
		Expect(deleted()).To(HaveLen(size - lowest))
	})
})
