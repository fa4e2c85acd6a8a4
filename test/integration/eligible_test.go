package integration

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// brokenNodeClass is a provider that lists no instance type while broken is set.
type brokenNodeClass struct {
	cloudprovider.CloudProvider
	broken bool
}

func (p *brokenNodeClass) GetInstanceTypes(ctx context.Context, pool *v1.NodePool) ([]*cloudprovider.InstanceType, error) {
	if p.broken {
		return nil, errors.New("no subnets found")
	}
	return p.CloudProvider.GetInstanceTypes(ctx, pool)
}

var _ = Describe("No node stays Eligible", func() {
	It("whose only pod is a StatefulSet's that has ended but is not gone", func() {
		pod := Pod(OwnedBy("apps/v1", "StatefulSet"), Finished)
		pod.Finalizers = []string{"example.com/x"}
		create(Pool("pool"))
		m := NewMachine("pool", "a", Consolidatable, Running(pod))
		join(m, anchor())
		Expect(kube.Delete(ctx, m.Pods[0])).To(Succeed())
		extended().seeGo("a")
	})

	It("in a pool without instance types", Label("wayout:mendNodeClass"), func() {
		provider := &brokenNodeClass{CloudProvider: cloudProvider}
		cloudProvider = provider
		DeferCleanup(func() { cloudProvider = provider.CloudProvider })
		m := NewMachine("pool", "a", Consolidatable)
		create(Pool("pool"))
		join(m)
		r := extended()
		provider.broken = true
		Expect(r.chosen()).To(BeEmpty())
		Expect(r.says(m)).To(And(HavePrefix("UnexpectedError"), HaveSuffix("lists no instance type for it.")))
		r.expectAdvice("a", "mendNodeClass")
		provider.broken = false
		r.seeGo("a")
	})

	It("that Karpenter may not taint", func() {
		denied := true
		m := NewMachine("pool", "a", Consolidatable)
		create(Pool("pool"))
		join(m)
		r := extendedOn(interceptor.NewClient(kube, interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
				if _, isNode := object.(*corev1.Node); isNode && denied {
					return errors.New("denied by a webhook")
				}
				return c.Patch(ctx, object, patch, opts...)
			},
		}))
		for range 3 {
			Expect(r.loop().Reconcile(ctx)).Error().To(HaveOccurred())
			clock.Step(20 * time.Second)
		}
		Expect(r.says(m)).To(And(HavePrefix("DrainStuck"), HaveSuffix(`denied by a webhook (taint=karpenter.sh/disrupted:NoSchedule)".`)))
		denied = false
		r.seeGo("a")
	})

	It("for a place under the cap that a refused delete has taken", func() {
		pool := Pool("static", Replicas(0))
		create(pool, Pool("pool"))
		join(NewMachine("static", "refused"), NewMachine("pool", "a", Consolidatable))
		r := extendedOn(onDelete(func(object client.Object, proceed func() error) error {
			if object.GetName() == "refused" {
				return apierrors.NewBadRequest("denied by a webhook")
			}
			return proceed()
		}), cappedAt(1))
		Expect(part[*static.Controller](r).Reconcile(ctx, fresh(pool))).Error().To(HaveOccurred())
		Expect(r.chosen()).To(ConsistOf("a"))
	})
})

var _ = It("A node that a static pool has deleted says so, also after a restart and in why", func() {
	clock.SetTime(time.Now())
	chosen := NewMachine("pool", "chosen", Priority(1), Running(Pod(App("held"))))
	create(Pool("pool", Replicas(1)), PDB("held", "held"))
	join(chosen, NewMachine("pool", "kept"))
	byHand := draining("pool", "by-hand", Running(Pod(App("held"))))
	r := extended()
	r.reconcile("static.deprovisioning")
	Expect(r.says(chosen)).To(ContainSubstring(": scaled down. PodDisruptionBudget"))
	Expect(r.says(byHand)).To(ContainSubstring(": deleted. PodDisruptionBudget"))
	Expect(extended().says(chosen)).To(ContainSubstring(": scaled down. PodDisruptionBudget"))
	Expect(newShell().out("why chosen")).To(MatchRegexp(`State: +Draining since .*: scaled down`))
})
