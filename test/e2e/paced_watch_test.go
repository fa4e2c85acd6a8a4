package e2e

import (
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// watchLag is how much later than the controller a spec may hear that a NodeClaim has gone.
const watchLag = time.Second

// rolloutHistory follows the replacement of some old nodes. One is in flight from when core's queue takes it, which is
// before its replacement is launched, until its NodeClaim is gone.
type rolloutHistory struct {
	old map[string]machine

	mu          sync.Mutex
	order       []machine
	began, gone map[machine]time.Time
	// counted are those in flight that a budget counts, which it does until their instances are terminating.
	counted sets.Set[machine]
	peak    int
}

func watchRollout(old []machine) *rolloutHistory {
	GinkgoHelper()
	h := &rolloutHistory{
		old:   lo.KeyBy(old, func(m machine) string { return m.claim }),
		began: map[machine]time.Time{}, gone: map[machine]time.Time{}, counted: sets.New[machine](),
	}
	follow(&v1.NodeClaim{}, h.observe)
	return h
}

func (h *rolloutHistory) observe(object client.Object, gone bool) {
	claim := object.(*v1.NodeClaim)
	m, isOld := h.old[claim.Name]
	if !isOld {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := gone || !claim.DeletionTimestamp.IsZero() || inventory.IsTrue(claim, v1.ConditionTypeDisruptionReason)
	if taken && !slices.Contains(h.order, m) {
		h.order, h.began[m] = append(h.order, m), time.Now()
	}
	if gone {
		h.gone[m] = time.Now()
	}
	h.counted.Delete(m)
	if taken && !gone && !inventory.IsTrue(claim, v1.ConditionTypeInstanceTerminating) {
		h.counted.Insert(m)
	}
	h.peak = max(h.peak, h.counted.Len())
}

// Begun returns the old nodes that have been in flight, in the order in which they first were.
func (h *rolloutHistory) Begun() []machine {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.order)
}

// Peak is the most old nodes that counted against the budget at one time.
func (h *rolloutHistory) Peak() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.peak
}

// times returns when each machine was first in flight and when it was gone, for those that are gone.
func (h *rolloutHistory) times(machines []machine) (began, gone []time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	gone = lo.Values(lo.PickByKeys(h.gone, machines))
	return lo.Values(lo.PickByKeys(h.began, machines)), gone
}

// expectTurns waits until all the nodes are gone. None may have begun before those of the turn before had been gone
// for the pause, so two turns were never in flight together.
func (h *rolloutHistory) expectTurns(pause time.Duration, turns ...[]machine) {
	GinkgoHelper()
	var ended time.Time
	for i, turn := range turns {
		Eventually(func() []time.Time { return lo.T2(h.times(turn)).B }).Should(HaveLen(len(turn)), "turn %d has not ended: %v", i, turn)
		began, gone := h.times(turn)
		if i > 0 {
			Expect(lo.Earliest(began...).Sub(ended)).To(BeNumerically(">=", max(0, pause-watchLag)), "turn %d began too soon: %v", i, turn)
		}
		ended = lo.Latest(gone...)
	}
}

// watchApp is for an app that has so many ready pods now.
func watchApp(app string, ready int) *AppHistory {
	GinkgoHelper()
	h := NewAppHistory(app, ready)
	follow(&corev1.Pod{}, h.Observe)
	return h
}
