package soak

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A node is a Node and what its past says about it. Each time is zero until the thing has happened.
type node struct {
	*corev1.Node
	gone          bool
	initializedAt time.Time
	// failedAt is when it last went NotReady, and recoveredAt when it last came back.
	failedAt, recoveredAt time.Time
	// closedAt is when it last began to wait, and reopenedAt when it last lost the awaiting-completion taint.
	closedAt, reopenedAt time.Time
	// waiting means that it was closed and has had the taint ever since, if only as PreferNoSchedule.
	waiting bool
}

func (n *node) initialized() bool { return !n.initializedAt.IsZero() }

func (n *node) ready() bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (n *node) taint(key string) (corev1.Taint, bool) {
	return lo.Find(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (n *node) tainted(key string) bool {
	_, found := n.taint(key)
	return found
}

// closed covers both ways to close a node: the taint as NoSchedule, or as PreferNoSchedule with a cordon.
func (n *node) closed() bool {
	taint, found := n.taint(apis.AwaitingCompletionTaintKey)
	return found && (taint.Effect == corev1.TaintEffectNoSchedule || n.Spec.Unschedulable)
}

func (n *node) state() string {
	switch {
	case n.closed():
		return lo.Ternary(n.Spec.Unschedulable, "closed by a cordon", "closed")
	case n.tainted(apis.AwaitingCompletionTaintKey):
		return "steered"
	default:
		return "open"
	}
}

func (r *Replay) applyNode(object *corev1.Node, gone bool) {
	n := r.nodes[object.Name]
	if n == nil {
		n = &node{Node: object}
		r.nodes[object.Name] = n
	}
	before := *n
	n.Node, n.gone = object, gone
	if n.state() != before.state() {
		r.note("%s %s", n.Name, n.state())
	}
	if n.closed() && lo.HasKey(before.Annotations, marks.ClosedAnnotationKey) && !lo.HasKey(n.Annotations, marks.ClosedAnnotationKey) {
		r.report.Seen[ClosureWiped]++
	}
	r.trackHealth(n, before.ready())
	r.trackClosing(n)
	if gone {
		for _, job := range r.jobsOn(n.Name) {
			r.checkStranded(job, n)
		}
		r.checkStoppedOn(n)
	}
}

func (r *Replay) trackHealth(n *node, wasReady bool) {
	switch {
	case !n.initialized():
		if n.Labels[v1.NodeInitializedLabelKey] == "true" {
			n.initializedAt = r.now
		}
	case wasReady && !n.ready():
		n.failedAt = r.now
		r.note("%s NotReady", n.Name)
		r.report.Seen[NodeNotReady]++
	case !wasReady && n.ready():
		n.recoveredAt = r.now
		r.note("%s Ready again", n.Name)
	}
}

func (r *Replay) trackClosing(n *node) {
	switch {
	case n.closed() && !n.waiting:
		n.waiting = true
		if !n.initialized() {
			// The pod that it was launched for then gets another, which is closed in its turn.
			r.violate(ClosedEarly, "%s is closed", n.Name)
		}
		// A controller that has missed a short opening still counts from the closing before it.
		if !r.lately(n.reopenedAt) {
			n.closedAt = r.now
		}
	case n.waiting && !n.tainted(apis.AwaitingCompletionTaintKey):
		n.waiting, n.reopenedAt = false, r.now
	}
}

// surelyDown and maybeDown say whether every controller, or any, takes the node for NotReady.
func (r *Replay) surelyDown(n *node) bool { return !n.ready() && !r.lately(n.failedAt) }

func (r *Replay) maybeDown(n *node) bool { return !n.ready() || r.lately(n.recoveredAt) }

// maybeWaiting reports whether any controller takes the node for closed.
func (r *Replay) maybeWaiting(n *node) bool { return n.waiting || r.lately(n.reopenedAt) }

// nodeNamed returns one that is gone and never initialized if there has been none of that name.
func (r *Replay) nodeNamed(name string) *node {
	if n := r.nodes[name]; n != nil {
		return n
	}
	return &node{Node: &corev1.Node{}, gone: true}
}

// liveNodes are initialized, Ready and not being removed. They may be closed.
func (r *Replay) liveNodes() []*node {
	return lo.FilterMap(where(r.machines, func(m *machine) bool { return !m.leaving && !m.lost }), func(m *machine, _ int) (*node, bool) {
		n := r.nodeOf(m)
		return n, !n.gone && n.initialized() && n.ready() && !n.tainted(v1.DisruptedTaintKey)
	})
}
