package compare

import (
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// outages finds the times at which a Deployment had no ready replica. It goes by selectors, as a Service does: a pod
// that a surge has released from its ReplicaSet still serves, though the Deployment's status no longer counts it.
type outages struct {
	serving     map[types.UID]*corev1.Pod
	deployments map[types.UID]*availability
}

// availability is what is known of one Deployment.
type availability struct {
	namespace          string
	selector           labels.Selector
	wanted, everServed bool
	// current is the outage under way, if it has begun.
	current span
	past    []span
}

func newOutages() outages {
	return outages{serving: map[types.UID]*corev1.Pod{}, deployments: map[types.UID]*availability{}}
}

func (o outages) recordPod(pod *corev1.Pod, deleted bool, now time.Time) {
	before := o.serving[pod.UID]
	delete(o.serving, pod.UID)
	if !deleted && pod.DeletionTimestamp.IsZero() && hasCondition(pod, corev1.PodReady) {
		o.serving[pod.UID] = pod
	}
	for _, a := range o.deployments {
		if a.selects(before) != a.selects(o.serving[pod.UID]) {
			a.update(o.serving, now)
		}
	}
}

func (o outages) recordDeployment(deployment *appsv1.Deployment, deleted bool, now time.Time) {
	a, known := o.deployments[deployment.UID]
	if !known {
		// The API server refuses an invalid selector, and any change to a valid one.
		a = &availability{namespace: deployment.Namespace, selector: lo.Must(metav1.LabelSelectorAsSelector(deployment.Spec.Selector))}
		o.deployments[deployment.UID] = a
	}
	a.wanted = !deleted && deployment.DeletionTimestamp.IsZero() && lo.FromPtrOr(deployment.Spec.Replicas, 1) > 0
	a.update(o.serving, now)
}

// spans returns the outages of all Deployments.
func (o outages) spans() []span {
	var all []span
	for _, a := range o.deployments {
		all = append(all, a.past...)
		if !a.current.from.IsZero() {
			all = append(all, a.current)
		}
	}
	return all
}

func (a *availability) selects(pod *corev1.Pod) bool {
	return pod != nil && pod.Namespace == a.namespace && a.selector.Matches(labels.Set(pod.Labels))
}

func (a *availability) update(serving map[types.UID]*corev1.Pod, now time.Time) {
	_, served := lo.FindKeyBy(serving, func(_ types.UID, pod *corev1.Pod) bool { return a.selects(pod) })
	a.everServed = a.everServed || served
	switch was, is := !a.current.from.IsZero(), a.wanted && a.everServed && !served; {
	case is && !was:
		a.current = span{from: now}
	case was && !is:
		a.past, a.current = append(a.past, span{from: a.current.from, to: now}), span{}
	}
}
