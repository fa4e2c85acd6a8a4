package compare

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokv1alpha1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
)

// recorder builds a timeline from watches. It times events as they arrive, since the API's timestamps are whole seconds.
type recorder struct {
	mu          sync.Mutex
	nodes       map[types.UID]nodeLife
	pods        map[types.UID]podLife
	jobFailures map[types.UID]time.Time
	outages     outages
}

func newRecorder() *recorder {
	return &recorder{nodes: map[types.UID]nodeLife{}, pods: map[types.UID]podLife{}, jobFailures: map[types.UID]time.Time{}, outages: newOutages()}
}

// watch records until the context ends.
func (r *recorder) watch(ctx context.Context, config *rest.Config) error {
	_, err := watch.Start(ctx, config, func(object client.Object, gone bool) { r.record(object, gone, time.Now()) },
		&v1.NodeClaim{}, &corev1.Pod{}, &batchv1.Job{}, &appsv1.Deployment{})
	return err
}

func (r *recorder) record(object client.Object, deleted bool, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch o := object.(type) {
	case *v1.NodeClaim:
		if o.Status.ProviderID != "" {
			r.nodes[o.UID] = r.nodes[o.UID].updated(o, deleted, now)
		}
	case *corev1.Pod:
		// These follow the nodes, so they are no demand for them.
		if !podutils.IsOwnedByDaemonSet(o) && !podutils.IsOwnedByNode(o) {
			r.pods[o.UID] = r.pods[o.UID].updated(o, deleted, now)
		}
		r.outages.recordPod(o, deleted, now)
	case *appsv1.Deployment:
		r.outages.recordDeployment(o, deleted, now)
	case *batchv1.Job:
		if _, known := r.jobFailures[o.UID]; !known && slices.ContainsFunc(o.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
		}) {
			r.jobFailures[o.UID] = now
		}
	}
}

func (n nodeLife) updated(nodeClaim *v1.NodeClaim, deleted bool, now time.Time) nodeLife {
	noteFirst(&n.from, true, now)
	noteFirst(&n.to, deleted, now)
	n.milliCPU = nodeClaim.Status.Allocatable.Cpu().MilliValue()
	// KWOK labels each launch with its offering's price.
	n.hourlyPrice, _ = strconv.ParseFloat(nodeClaim.Labels[kwokv1alpha1.NodeViewerLabelKey], 64)
	last, _ := lo.Last(n.inFlight)
	switch was, is := last.contains(now), !deleted && usesBudget(nodeClaim); {
	case is && !was:
		n.inFlight = append(n.inFlight, span{from: now})
	case was && !is:
		// A copy, since timelines that were handed out share the slice.
		n.inFlight = append(lo.DropRight(n.inFlight, 1), span{from: last.from, to: now})
	}
	return n
}

// usesBudget counts as core's BuildDisruptionBudgetMapping does: from the choice of a node until its instance terminates.
func usesBudget(nodeClaim *v1.NodeClaim) bool {
	leaving := inventory.IsTrue(nodeClaim, v1.ConditionTypeDisruptionReason) || !nodeClaim.DeletionTimestamp.IsZero()
	return leaving && !inventory.IsTrue(nodeClaim, v1.ConditionTypeInstanceTerminating)
}

func (p podLife) updated(pod *corev1.Pod, deleted bool, now time.Time) podLife {
	if p.from.IsZero() {
		requests, owner := resources.RequestsForPods(pod), metav1.GetControllerOf(pod)
		p.from, p.milliCPU = now, requests.Cpu().MilliValue()
		p.phase, _ = strconv.Atoi(pod.Labels[scenario.PhaseLabelKey])
		// A pod that a surge has released has no controller, but keeps its ReplicaSet as an owner.
		ofReplicaSet := slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "ReplicaSet" })
		p.replaceable = ofReplicaSet || (owner != nil && owner.Kind != "Job")
	}
	noteFirst(&p.started, pod.Status.Phase == corev1.PodRunning, now)
	noteFirst(&p.to, deleted || !podutils.IsActive(pod), now)
	noteFirst(&p.evicted, hasCondition(pod, corev1.DisruptionTarget), now)
	return p
}

func hasCondition(pod *corev1.Pod, condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}

// noteFirst keeps the first time at which something was so.
func noteFirst(first *time.Time, so bool, now time.Time) {
	if so && first.IsZero() {
		*first = now
	}
}

func (r *recorder) timeline() timeline {
	r.mu.Lock()
	defer r.mu.Unlock()
	return timeline{
		nodes:       slices.Collect(maps.Values(r.nodes)),
		pods:        slices.Collect(maps.Values(r.pods)),
		jobFailures: slices.Collect(maps.Values(r.jobFailures)),
		outages:     r.outages.spans(),
	}
}
