package e2e

import (
	"context"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
)

// nodeHistory follows every change to NodeClaims, so that nothing slips between two polls.
type nodeHistory struct {
	mu       sync.Mutex
	launched []string
	removed  []string
	drained  []string
	peak     int
}

func watchNodes() *nodeHistory {
	GinkgoHelper()
	h := &nodeHistory{}
	follow(&v1.NodeClaim{}, h.observe)
	return h
}

// follow reports each change to the objects of a kind until the spec ends.
func follow(kind client.Object, observe watch.Handler) {
	GinkgoHelper()
	running, stop := context.WithCancel(ctx)
	DeferCleanup(stop)
	Expect(watch.Start(running, lo.Must(local.RESTConfig()), observe, kind)).Error().NotTo(HaveOccurred())
}

func (h *nodeHistory) observe(object client.Object, gone bool) {
	claim := object.(*v1.NodeClaim)
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Contains(h.launched, claim.Name) {
		h.launched = append(h.launched, claim.Name)
	}
	if (gone || !claim.DeletionTimestamp.IsZero()) && !slices.Contains(h.removed, claim.Name) {
		h.removed = append(h.removed, claim.Name)
	}
	drained := gone || inventory.IsTrue(claim, v1.ConditionTypeVolumesDetached) || inventory.IsTrue(claim, v1.ConditionTypeInstanceTerminating)
	if drained && !slices.Contains(h.drained, claim.Name) {
		h.drained = append(h.drained, claim.Name)
	}
	h.peak = max(h.peak, len(h.removed)-len(h.drained))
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

// Peak is the most NodeClaims that were deleted but not yet drained at one time, which is what the cap and budgets count.
func (h *nodeHistory) Peak() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.peak
}
