package gate

import (
	"context"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Evictions is core's eviction queue, which leaves alone the pods that the plan holds. It is shown them with
// do-not-disrupt, so it asks again soon, and still ends them in time for a terminationGracePeriod.
type Evictions struct {
	Queue  controller.Controller
	Engine *engine.Engine
}

// Register implements operatorpkg's controller.Controller.
func (e Evictions) Register(ctx context.Context, m manager.Manager) error {
	return e.Queue.Register(ctx, view.WithClient(m, Holding(m.GetClient(), e.Engine)))
}

// Holding returns the client from which that queue gets each pod, and from which a drain lists a node's. The queue of
// v1.14 evicts whatever a drain has given it.
func Holding(inner client.Client, engine *engine.Engine) client.Client {
	return holding{Client: inner, engine: engine}
}

type holding struct {
	client.Client
	engine *engine.Engine
}

func (h holding) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	err := h.Client.Get(ctx, key, object, opts...)
	// An error keeps the pod in a queue that would not look at the annotation.
	if pod, isPod := object.(*corev1.Pod); err == nil && isPod && h.hold(ctx, pod) && !adapter.EvictionsHeedProtection {
		return fmt.Errorf("not evicting pod %s yet, since a surge is under way", key)
	}
	return err
}

func (h holding) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	err := h.Client.List(ctx, list, opts...)
	if pods, arePods := list.(*corev1.PodList); err == nil && arePods {
		h.hold(ctx, lo.Times(len(pods.Items), func(i int) *corev1.Pod { return &pods.Items[i] })...)
	}
	return err
}

// hold takes pods of one node, and reports whether it has held any.
func (h holding) hold(ctx context.Context, pods ...*corev1.Pod) (held bool) {
	if pods = lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return podutils.IsActive(pod) }); len(pods) == 0 {
		return false
	}
	plan, err := h.engine.Recent(ctx, waitAge)
	// A plan from before the delete knows of no drain.
	if err == nil && !slices.ContainsFunc(plan.Inventory.Nodes, func(n *inventory.Node) bool { return n.Deleting && n.Name() == pods[0].Spec.NodeName }) {
		plan, err = h.engine.Plan(ctx)
	}
	if err != nil {
		// A drain must not hang on our decision, least of all before an interruption.
		log.FromContext(ctx).Error(err, "not knowing whether pods wait for a successor")
	}
	for _, pod := range pods {
		if err != nil && marks.IsReleased(pod) || err == nil && plan.HeldEvictions.Has(pod.UID) {
			pod.Annotations = lo.Assign(pod.Annotations, map[string]string{v1.DoNotDisruptAnnotationKey: "true"})
			held = true
		}
	}
	return held
}
