package scenario

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// occupancy says whether a node runs a workload.
type occupancy string

const (
	busy occupancy = "busy"
	idle occupancy = "idle"
)

// pickAction gives a name to running NodeClaims, whose own names are generated.
type pickAction struct {
	as           string
	pool         string
	state        occupancy
	hosting      labels.Selector
	except       []string
	index, count int
	within       time.Duration
}

func (a pickAction) describe(picks) string {
	noun := "node"
	if a.state != "" {
		noun = string(a.state) + " node"
	}
	text := "pick " + words.Count(a.count, noun) + inPool(a.pool)
	if a.hosting != nil {
		text += " hosting " + a.hosting.String()
	}
	return fmt.Sprintf("%s as %q", text, a.as)
}

// choose returns the NodeClaims to name, oldest first, or why there are too few.
func (a pickAction) choose(s state) ([]claim, error) {
	pods := lo.GroupBy(lo.Filter(lo.ToSlicePtr(s.pods), func(p *corev1.Pod, _ int) bool { return podutils.IsActive(p) }),
		func(p *corev1.Pod) string { return p.Spec.NodeName })
	excluded := s.named(a.except...)
	matches := lo.Filter(s.claims, func(c claim, _ int) bool {
		return c.phase == running && c.in(a.pool) && !slices.Contains(excluded, c) && a.accepts(pods[c.node])
	})
	if len(matches)-a.index < a.count {
		return nil, fmt.Errorf("expected %s from index %d, saw %d in all", words.Count(a.count, "matching node"), a.index, len(matches))
	}
	return matches[a.index:][:a.count], nil
}

func (a pickAction) accepts(pods []*corev1.Pod) bool {
	works := slices.ContainsFunc(pods, func(p *corev1.Pod) bool {
		return !podutils.IsOwnedByDaemonSet(p) && !podutils.IsOwnedByNode(p)
	})
	if a.state != "" && works != (a.state == busy) {
		return false
	}
	return a.hosting == nil || slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return a.hosting.Matches(labels.Set(p.Labels)) })
}
