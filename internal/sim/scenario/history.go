package scenario

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// history follows every NodeClaim. Polling would miss a short-lived one, and the order of removals.
type history struct {
	mu         sync.Mutex
	claims     []claim
	departures int
}

// watch keeps the history current until the context ends.
func (h *history) watch(ctx context.Context, config *rest.Config) error {
	informers, err := cache.New(config, cache.Options{})
	if err != nil {
		return err
	}
	informer, err := informers.GetInformer(ctx, &v1.NodeClaim{})
	if err != nil {
		return err
	}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { h.handle(object, false) },
		UpdateFunc: func(_, object any) { h.handle(object, false) },
		DeleteFunc: func(object any) { h.handle(object, true) },
	}); err != nil {
		return err
	}
	// Start fails only when it is called twice.
	go func() { _ = informers.Start(ctx) }()
	if !informers.WaitForCacheSync(ctx) {
		return fmt.Errorf("waiting for the first list, %w", context.Cause(ctx))
	}
	return nil
}

func (h *history) handle(object any, deleted bool) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if nodeClaim, ok := object.(*v1.NodeClaim); ok {
		h.record(nodeClaim, deleted)
	}
}

func (h *history) record(nodeClaim *v1.NodeClaim, deleted bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.claims, func(c claim) bool { return c.name == nodeClaim.Name })
	if i < 0 {
		i = len(h.claims)
		h.claims = append(h.claims, claim{name: nodeClaim.Name})
	}
	c := &h.claims[i]
	c.node, c.pool, c.zone = nodeClaim.Status.NodeName, nodeClaim.Labels[v1.NodePoolLabelKey], nodeClaim.Labels[corev1.LabelTopologyZone]
	switch {
	case deleted:
		c.phase = gone
	case nodeClaim.DeletionTimestamp != nil:
		c.phase = leaving
	// StatusConditions fills in missing conditions, and the informer's object is shared.
	case nodeClaim.DeepCopy().StatusConditions().IsTrue(v1.ConditionTypeInitialized):
		c.phase = running
	}
	if c.phase >= leaving && c.departure == 0 {
		h.departures++
		c.departure = h.departures
	}
}

func (h *history) snapshot() []claim {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.claims)
}
