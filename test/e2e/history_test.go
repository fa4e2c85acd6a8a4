package e2e

import (
	"context"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// nodeHistory follows every change to NodeClaims, so that nothing slips between two polls.
type nodeHistory struct {
	mu       sync.Mutex
	launched []string
	removed  []string
	gone     int
	peak     int
}

func watchNodes() *nodeHistory {
	GinkgoHelper()
	h := &nodeHistory{}
	informers := lo.Must(cache.New(lo.Must(local.RESTConfig()), cache.Options{}))
	Expect(lo.Must(informers.GetInformer(ctx, &v1.NodeClaim{})).AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { h.observe(o, false) },
		UpdateFunc: func(_, o any) { h.observe(o, false) },
		DeleteFunc: func(o any) { h.observe(o, true) },
	})).Error().NotTo(HaveOccurred())
	running, stop := context.WithCancel(ctx)
	DeferCleanup(stop)
	go func() { _ = informers.Start(running) }()
	Expect(informers.WaitForCacheSync(ctx)).To(BeTrue())
	return h
}

func (h *nodeHistory) observe(object any, gone bool) {
	if tombstone, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	claim := object.(*v1.NodeClaim)
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Contains(h.launched, claim.Name) {
		h.launched = append(h.launched, claim.Name)
	}
	if (gone || !claim.DeletionTimestamp.IsZero()) && !slices.Contains(h.removed, claim.Name) {
		h.removed = append(h.removed, claim.Name)
	}
	if gone {
		h.gone++
	}
	h.peak = max(h.peak, len(h.removed)-h.gone)
}

// Launched names every NodeClaim that has existed, oldest first.
func (h *nodeHistory) Launched() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.launched)
}

// Removed names the NodeClaims that have been deleted, in that order, whether or not they are gone yet.
func (h *nodeHistory) Removed() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.removed)
}

// Peak is the most NodeClaims that were deleted but not yet gone at one time.
func (h *nodeHistory) Peak() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.peak
}
