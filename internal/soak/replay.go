package soak

import (
	"time"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A replay is the cluster as of one change.
type replay struct {
	parallelism int
	now         time.Time
	pools       map[string]*v1.NodePool
	machines    map[string]*machine
	nodes       map[string]*corev1.Node
	// jobs are the on-completion pods that are bound and have not ended, and pending those that are not bound yet.
	jobs    map[string]*corev1.Pod
	pending sets.Set[string]
	// over are the on-completion pods that need no more watching.
	over sets.Set[string]
	// podsByJob has every pod that a Job has had.
	podsByJob map[string][]string
	report    Report
}

func newReplay(parallelism int) *replay {
	return &replay{
		parallelism: parallelism,
		pools:       map[string]*v1.NodePool{},
		machines:    map[string]*machine{},
		nodes:       map[string]*corev1.Node{},
		jobs:        map[string]*corev1.Pod{},
		pending:     sets.New[string](),
		over:        sets.New[string](),
		podsByJob:   map[string][]string{},
		report:      Report{Feats: map[Feat]int{}},
	}
}

func (r *replay) apply(change Change) {
	r.now = change.At
	switch object := change.Object.(type) {
	case *v1.NodePool:
		r.pools[object.Name] = object
		for _, m := range r.machinesWhere(func(m *machine) bool { return m.pool() == object.Name }) {
			r.updateLeaving(m)
			if r.committed(m) {
				r.checkGroup(m)
			}
		}
	case *v1.NodeClaim:
		r.applyClaim(object, change.Gone)
	case *corev1.Node:
		r.applyNode(object, change.Gone)
	case *corev1.Pod:
		if object.Annotations[apis.SafeToEvictAnnotationKey] == apis.OnCompletion && !r.over.Has(object.Name) {
			r.applyJob(object, change.Gone)
		}
	}
}

func (r *replay) applyClaim(claim *v1.NodeClaim, gone bool) {
	m, known := r.machines[claim.Name]
	if !known {
		m = &machine{NodeClaim: &v1.NodeClaim{}}
		r.machines[claim.Name] = m
		r.note("%s created", claim.Name)
	}
	before := *m
	m.NodeClaim = claim
	if gone && !m.deleted() {
		// Without a finalizer, the delete is the only write.
		m.NodeClaim = claim.DeepCopy()
		m.DeletionTimestamp = &m.CreationTimestamp
	}
	mark, marked := m.condition(v1.ConditionTypeDisruptionReason)
	newlyMarked := marked && !before.is(v1.ConditionTypeDisruptionReason)
	if newlyMarked {
		m.reason = v1.DisruptionReason(mark.Reason)
		r.note("%s chosen as %s", m.Name, m.reason)
	}
	r.updateLeaving(m)
	newlyDeleted := m.deleted() && !before.deleted()
	// A static pool's scale-down has no reason and heeds no budget. A dynamic pool has no such excuse.
	if newlyMarked || newlyDeleted && m.reason == "" && !r.static(m) {
		r.checkBudget(m)
		r.checkFloors(m)
	}
	if newlyDeleted {
		r.note("%s deleted", m.Name)
		r.report.Feats[r.kindOfRemoval(m)]++
		r.checkGroup(m)
	}
	if gone {
		r.note("%s gone", m.Name)
		delete(r.machines, m.Name)
	}
}

func (r *replay) updateLeaving(m *machine) {
	was := m.leaving
	m.leaving = m.deleted() || m.is(v1.ConditionTypeDisruptionReason) || r.committed(m)
	switch {
	case m.leaving && !was:
		r.checkCap(m)
	case was && !m.leaving:
		r.note("%s no longer chosen", m.Name)
	}
}

func (r *replay) kindOfRemoval(m *machine) Feat {
	switch m.reason {
	case v1.DisruptionReasonDrifted:
		return lo.Ternary(r.static(m), StaticDrift, Drift)
	case v1.DisruptionReasonEmpty:
		return Emptiness
	case v1.DisruptionReasonUnderutilized:
		return Consolidation
	default:
		return ScaledDown
	}
}

func (r *replay) applyNode(node *corev1.Node, gone bool) {
	if !gone {
		if is := hasTaint(node, apis.AwaitingCompletionTaintKey); is != hasTaint(r.nodes[node.Name], apis.AwaitingCompletionTaintKey) {
			r.note("%s %s", node.Name, lo.Ternary(is, "awaits completion", "reopened"))
		}
		r.nodes[node.Name] = node
		return
	}
	delete(r.nodes, node.Name)
	for _, name := range r.jobsOn(node.Name) {
		r.violate(JobEvicted, "%s lost its node %s", name, node.Name)
		r.forget(name)
	}
}

func (r *replay) applyJob(pod *corev1.Pod, gone bool) {
	node, owner := pod.Spec.NodeName, pod.Labels[batchv1.JobNameLabel]
	if owner != "" {
		r.podsByJob[owner] = lo.Union(r.podsByJob[owner], []string{pod.Name})
	}
	stopped := gone || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		r.report.Feats[JobSucceeded]++
		if hasTaint(r.nodes[node], apis.AwaitingCompletionTaintKey) {
			r.report.Feats[JobAwaited]++
		}
		if m := r.machineOn(node); m != nil && m.leaving {
			m.waitedUntil = r.now
		}
		r.forget(pod.Name)
	case stopped && len(r.podsByJob[owner]) > 1 && !evicted(pod):
		// A Job whose request was cut off by an outage creates its pod twice, and then deletes one.
		r.note("%s deleted as a duplicate", pod.Name)
		r.forget(pod.Name)
	case stopped:
		r.violate(JobEvicted, "%s was stopped on %s", pod.Name, node)
		r.forget(pod.Name)
	case node == "":
		r.pending.Insert(pod.Name)
	case r.jobs[pod.Name] == nil && r.pastDraining(node):
		// A scheduler whose cache is behind can do this, and no autoscaler can prevent it.
		r.note("%s bound to %s after its drain", pod.Name, node)
		r.forget(pod.Name)
	default:
		r.pending.Delete(pod.Name)
		r.jobs[pod.Name] = pod
	}
}

func evicted(pod *corev1.Pod) bool {
	return lo.SomeBy(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
}

func (r *replay) pastDraining(node string) bool {
	m := r.machineOn(node)
	return r.nodes[node] == nil || m != nil && m.is(v1.ConditionTypeDrained)
}

func (r *replay) forget(job string) {
	delete(r.jobs, job)
	r.pending.Delete(job)
	r.over.Insert(job)
}
