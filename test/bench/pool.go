package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	poolName       = "pool"
	podsPerNode    = 10
	protectedEvery = 5
	// Pods of lightCPU leave most of a node free, and those of fullCPU fill it.
	lightCPU, fullCPU = "100m", "385m"
	// quietTime is longer than the gap that the extension keeps between two writes of a condition.
	quietTime = 16 * time.Second
)

// pool is a static pool whose nodes all run pods. On every fifth node, one of them is protected.
//
// The controller launches only the first machine, and the others are copies of it. Launching a thousand takes the API
// server ten minutes on two cores.
type pool struct {
	*site
	size int
	// podCPU is the request of the pods that fill new nodes.
	podCPU string
	claim  v1.NodeClaim
	node   corev1.Node
	// profilePrefix starts the paths of the CPU profiles.
	profilePrefix string
}

func newPool(ctx context.Context, s *site, podCPU string) (*pool, error) {
	if err := s.kube.Create(ctx, fixture.Pool(poolName, fixture.Replicas(1))); err != nil {
		return nil, err
	}
	p := &pool{site: s, size: 1, podCPU: podCPU}
	if _, err := p.awaitClaims(ctx, 1); err != nil {
		return nil, err
	}
	// Core adds its last condition ten minutes after a launch, or when it starts.
	if err := p.KillController(); err != nil {
		return nil, err
	}
	if err := p.start(ctx); err != nil {
		return nil, err
	}
	claims, err := p.rest(ctx)
	if err != nil {
		return nil, err
	}
	p.claim = *claims[0].DeepCopy()
	if err := s.kube.Get(ctx, client.ObjectKey{Name: p.claim.Status.NodeName}, &p.node); err != nil {
		return nil, err
	}
	return p, p.fill(ctx, p.node.Name, true)
}

func (p *pool) scale(ctx context.Context, replicas int) error {
	p.size = replicas
	return p.kube.Patch(ctx, fixture.Pool(poolName), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))
}

// rest waits until the pool has its size and the controller has stopped writing.
func (p *pool) rest(ctx context.Context) ([]v1.NodeClaim, error) {
	if _, err := p.awaitClaims(ctx, p.size); err != nil {
		return nil, err
	}
	if _, err := awaitQuiet(ctx, "the controller", p.controllerMeter); err != nil {
		return nil, err
	}
	return p.awaitClaims(ctx, p.size)
}

// awaitQuiet waits until a program has written nothing but its Lease for quietTime, and returns its other writes before.
func awaitQuiet(ctx context.Context, program string, m *meter) (writes int, err error) {
	writes = math.MinInt
	err = await(ctx, program+" to stop writing", func(ctx context.Context) (bool, error) {
		used, err := m.read(ctx)
		if err != nil || used.APIWrites == writes {
			return true, err
		}
		writes = used.APIWrites
		return false, pause(ctx, quietTime)
	})
	return writes, err
}

// growTo leaves the controller stopped.
func (p *pool) growTo(ctx context.Context, size int) error {
	log.Printf("growing from %d nodes to %d", p.size, size)
	if err := p.KillController(); err != nil {
		return err
	}
	if err := inParallel(ctx, p.size, size, p.copyMachine); err != nil {
		return err
	}
	if err := p.scale(ctx, size); err != nil {
		return err
	}
	return p.awaitPods(ctx)
}

func (p *pool) copyMachine(ctx context.Context, number int) error {
	name := fmt.Sprintf("%s-%d", poolName, number)
	renamed := func(original metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, Labels: lo.Assign(original.Labels, map[string]string{corev1.LabelHostname: name}),
			Annotations: original.Annotations, Finalizers: original.Finalizers, OwnerReferences: original.OwnerReferences,
		}
	}
	claim, status, node := p.claim.DeepCopy(), p.claim.Status.DeepCopy(), p.node.DeepCopy()
	claim.ObjectMeta, node.ObjectMeta = renamed(claim.ObjectMeta), renamed(node.ObjectMeta)
	if err := p.kube.Create(ctx, claim); err != nil {
		return err
	}
	claim.Status = *status
	claim.Status.NodeName, claim.Status.ProviderID = name, "kwok://"+name
	if err := p.kube.Status().Update(ctx, claim); err != nil {
		return err
	}
	node.Spec.ProviderID, node.OwnerReferences[0].Name, node.OwnerReferences[0].UID = claim.Status.ProviderID, name, claim.UID
	if err := p.kube.Create(ctx, node); err != nil {
		return err
	}
	return p.fill(ctx, name, number%protectedEvery == 0)
}

func (p *pool) fill(ctx context.Context, node string, protected bool) error {
	for i := range podsPerNode {
		pod := fixture.Pod(fixture.Named(fmt.Sprintf("%s-%d", node, i)), fixture.CPU(p.podCPU))
		if pod.Spec.NodeName = node; protected && i == 0 {
			fixture.Protected(pod)
		}
		if err := p.kube.Create(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}
