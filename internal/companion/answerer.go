package companion

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
)

// answerer tells the plugin that the companion is running, also while it stands down or makes a probe of its own.
type answerer struct{ kube client.Client }

func (a answerer) Reconcile(ctx context.Context, pool *v1.NodePool) (reconcile.Result, error) {
	if !lo.HasKey(pool.Annotations, marks.CompanionProbeAnnotationKey) {
		return reconcile.Result{}, nil
	}
	patch := locked.Patch(pool)
	delete(pool.Annotations, marks.CompanionProbeAnnotationKey)
	// The write that causes a conflict brings another reconcile.
	if err := a.kube.Patch(ctx, pool, patch); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return reconcile.Result{}, fmt.Errorf("answering the plugin's probe, %w", err)
	}
	return reconcile.Result{}, nil
}

func (a answerer) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("companion.probe").For(&v1.NodePool{}).Complete(reconcile.AsReconciler(m.GetClient(), a))
}
