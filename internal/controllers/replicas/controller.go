// Package replicas tells the engine whether a workload that has fewer pods than before a turn has been scaled down or deleted.
// It reads only those, so that no cluster pays for a cache of all its ReplicaSets.
package replicas

import (
	"context"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	period = time.Second
	// readsPerPass bounds the load where nothing can make pods, as when a bad image has taken a webhook down.
	readsPerPass = 20
)

// Controller reads replicas while a plan asks for that.
type Controller struct {
	engine *engine.Engine
	live   client.Reader
}

// NewController takes a reader that goes to the API server.
func NewController(engine *engine.Engine, live client.Reader) *Controller {
	return &Controller{engine: engine, live: live}
}

// Name implements operatorpkg's controller.Controller.
func (c *Controller) Name() string { return "scaledown.replicas" }

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	plan, err := c.engine.Recent(ctx, 2*period)
	if err != nil {
		return reconciler.Result{}, err
	}
	read := removal.ReplicasRead{Replicas: map[types.UID]int{}}
	for _, w := range lo.Samples(plan.MaybeScaledDown(), readsPerPass) {
		switch replicas, err := c.replicasOf(ctx, w); {
		case apierrors.IsForbidden(err):
			read.Refusal = "the right to list replicasets.apps and statefulsets.apps is missing"
		case err != nil:
			return reconciler.Result{}, fmt.Errorf("reading the replicas of %s %s/%s, %w", w.Kind, w.Namespace, w.Name, err)
		default:
			read.Replicas[w.UID] = replicas
		}
	}
	c.engine.Report(read)
	return reconciler.Result{}, nil
}

// replicasOf makes a list of one, since providers' charts grant that right and not the one to get.
func (c *Controller) replicasOf(ctx context.Context, w v1alpha1.Workload) (int, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(w.Kind + "List"))
	if err := c.live.List(ctx, list, client.InNamespace(w.Namespace), client.MatchingFields{"metadata.name": w.Name}); err != nil {
		return 0, err
	}
	if len(list.Items) == 0 || list.Items[0].GetUID() != w.UID || list.Items[0].GetDeletionTimestamp() != nil {
		return 0, nil
	}
	replicas, _, err := unstructured.NestedInt64(list.Items[0].Object, "spec", "replicas")
	return int(replicas), err
}

// Register implements operatorpkg's controller.Controller.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(c.Name()).
		WatchesRawSource(c.engine.Wakes(removal.ReadReplicas, period)).
		WithOptions(debounce.Options(period)).
		Complete(singleton.AsReconciler(c))
}
