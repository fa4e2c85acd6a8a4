package companion

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// podsPeriod is shorter than the time that a new Karpenter takes to start and to win its election.
	podsPeriod    = time.Second
	schemaPeriod  = time.Minute
	schemaTimeout = 5 * time.Second
)

// stamper chooses a stamp's value. A duration can be told from a "true" that a user writes over it, but protects nothing
// beside a Karpenter before v1.12. So it is used only where the CRDs are newer than that, and no pod of Karpenter's may
// be older: a rollback leaves the CRDs as they are.
type stamper struct {
	cache client.Reader
	// onChange is called when the value changes.
	onChange func(context.Context)
	// timed is nil until the first look.
	timed atomic.Pointer[bool]

	// newSchema is what the CRD last showed, and schemaAsked is when that was last asked.
	newSchema   bool
	schemaAsked time.Time
}

// stamp is like marks.Hold. Until the first look it changes no stamp, or each restart would write them all twice.
func (s *stamper) stamp(pod metav1.Object) bool {
	switch timed := s.timed.Load(); {
	case timed == nil && marks.Held(pod):
		return false
	case timed != nil && *timed:
		return marks.HoldTimed(pod)
	default:
		return marks.Hold(pod)
	}
}

func (s *stamper) Register(_ context.Context, m manager.Manager) error {
	config := rest.CopyConfig(m.GetConfig())
	config.Timeout = schemaTimeout
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(log.IntoContext(ctx, m.GetLogger()), func(ctx context.Context) { s.look(ctx, server) }, podsPeriod)
		return nil
	}))
}

func (s *stamper) look(ctx context.Context, server discovery.OpenAPIV3SchemaInterface) {
	if time.Since(s.schemaAsked) >= schemaPeriod {
		s.schemaAsked = time.Now()
		if isNew, err := knowsBalanced(server); err != nil {
			log.FromContext(ctx).V(1).Info("cannot tell the version of Karpenter's CRDs", "reason", err.Error())
		} else {
			s.newSchema = isNew
		}
	}
	pods := &corev1.PodList{}
	if err := s.cache.List(ctx, pods, client.MatchingFields{karpenterPods: "true"}, client.UnsafeDisableDeepCopy); err != nil {
		return // The cache fails only while the companion shuts down.
	}
	timed := s.newSchema && !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		reads, _ := inventory.ReadsTimed(&pod)
		return !reads
	})
	if before := s.timed.Swap(&timed); before == nil || *before != timed {
		log.FromContext(ctx).Info("chose the value of stamps", "duration", timed)
		s.onChange(ctx)
	}
}

// knowsBalanced reports whether NodePools take the consolidation policy that came with v1.14. Nothing in the API of
// v1.12 or v1.13 tells them from v1.11. Any account may read the schema.
func knowsBalanced(server discovery.OpenAPIV3SchemaInterface) (bool, error) {
	api, err := openapi3.NewRoot(server.OpenAPIV3()).GVSpec(schema.GroupVersion{Group: coreapis.Group, Version: "v1"})
	if err != nil {
		return false, err
	}
	const nodePool = "sh.karpenter.v1.NodePool"
	if api.Components == nil || api.Components.Schemas[nodePool] == nil {
		return false, fmt.Errorf("the API server publishes no schema %s", nodePool)
	}
	policy := api.Components.Schemas[nodePool].Properties["spec"].Properties["disruption"].Properties["consolidationPolicy"]
	return slices.Contains(policy.Enum, any(string(v1.ConsolidationPolicyBalanced))), nil
}
