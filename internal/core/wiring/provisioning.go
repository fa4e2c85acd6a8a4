package wiring

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	staticprovisioning "sigs.k8s.io/karpenter/pkg/controllers/static/provisioning"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Provisioning is core's static provisioner, which would count nodes that wait to be removed by name towards replicas,
// and so not replace another that is lost meanwhile. It is shown higher replicas while that is the case.
type Provisioning struct {
	*staticprovisioning.Controller
	Source fetch.Source
}

// Register implements operatorpkg's controller.Controller.
func (p Provisioning) Register(ctx context.Context, m manager.Manager) error {
	return p.Controller.Register(ctx, view.WithClient(m, besideRequest{Client: m.GetClient(), source: p.Source}))
}

type besideRequest struct {
	client.Client
	source fetch.Source
}

func (b besideRequest) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if err := b.Client.Get(ctx, key, object, opts...); err != nil {
		return err
	}
	nodePool, ok := object.(*v1.NodePool)
	if !ok || !nodepoolutils.IsStatic(nodePool) || nodePool.Annotations[apis.RemoveNextAnnotationKey] == "" {
		return nil
	}
	objects, err := fetch.Pool(ctx, b.source.Cache, nodePool)
	if err != nil {
		return err
	}
	// Only while the pool is short: otherwise a named node that is deleted at this very moment would be replaced.
	if pool := b.source.Build(ctx, objects).Pools[nodePool.Name]; int64(len(pool.Active)-pool.Requested) < *nodePool.Spec.Replicas {
		nodePool.Spec.Replicas = new(*nodePool.Spec.Replicas + int64(pool.Requested))
	}
	return nil
}
