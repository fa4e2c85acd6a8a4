package soak

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A pod is a Pod and what its past says about it. No two have the same name.
type pod struct {
	*corev1.Pod
	// goneAt and boundAt are zero until it is.
	goneAt, boundAt time.Time
	// job means that it is on-completion and has not ended.
	job bool
	// evictable means that its PodDisruptionBudget has allowed its eviction.
	evictable bool
	// deployment is nil unless a Deployment created it. Only then are readyAt, when it last became Ready, and surge kept.
	deployment *workload
	readyAt    time.Time
	surge      surge
	// told are the deadlines that events have given it, oldest first.
	told []notice
	// wantedAt is when it was last known to want a new node, and launches is how many it has been given.
	wantedAt time.Time
	launches int
}

func (p *pod) gone() bool { return !p.goneAt.IsZero() }

func (p *pod) bound() bool { return p.Spec.NodeName != "" }

// takesRoom includes a pod that is shutting down, as the scheduler does.
func (p *pod) takesRoom() bool {
	return !p.gone() && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed
}

func (p *pod) active() bool { return p.takesRoom() && p.DeletionTimestamp == nil }

func (p *pod) ready() bool { return p.condition(corev1.PodReady).Status == corev1.ConditionTrue }

func (p *pod) owner() metav1.OwnerReference { return lo.FromPtr(metav1.GetControllerOf(p)) }

func (p *pod) skipsReschedule() bool {
	// Where the pod could come back and preempt another, the annotation does not count.
	return p.Annotations[apis.SkipRescheduleAnnotationKey] == "true" && (p.owner().Kind == "" || lo.FromPtr(p.Spec.Priority) <= 0)
}

// earnsNode reports whether Karpenter may, and must, launch a node for the pod while it is pending.
func (p *pod) earnsNode() bool {
	kind := p.owner().Kind
	return kind != "DaemonSet" && (!p.skipsReschedule() || kind == "" || kind == "Job")
}

func (p *pod) condition(conditionType corev1.PodConditionType) corev1.PodCondition {
	condition, _ := lo.Find(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
	return condition
}

func (p *pod) milliCPU() int64 {
	return lo.SumBy(p.Spec.Containers, func(c corev1.Container) int64 { return c.Resources.Requests.Cpu().MilliValue() })
}

// poolFor is nil for a pod that selects no pool that has ever been.
func (r *Replay) poolFor(p *pod) *pool { return r.pools[p.Spec.NodeSelector[v1.NodePoolLabelKey]] }

func (r *Replay) podsOn(node string) []*pod {
	return where(r.pods, func(p *pod) bool { return p.bound() && p.Spec.NodeName == node && p.takesRoom() })
}

func (r *Replay) applyPod(object *corev1.Pod, gone bool) {
	p := r.pods[object.Name]
	if p == nil {
		p = &pod{Pod: object}
		p.job, p.deployment = r.onCompletion(p), r.deploymentOf(p)
		r.pods[object.Name] = p
	}
	if r.wantsNode(p) {
		p.wantedAt = r.now
	}
	before, wasHealthy := *p, r.healthy(p)
	p.Pod = object
	if gone {
		p.goneAt = r.now
	}
	if p.deployment != nil {
		r.trackSurge(&before, p)
	}
	if wasHealthy && !p.active() {
		r.checkStopped(p)
	}
	justBound := p.bound() && p.boundAt.IsZero()
	if justBound {
		p.boundAt = r.now
		r.noteBinding(p)
	}
	if p.job {
		r.applyJob(p, justBound)
	}
}

// checkStopped judges a healthy pod that has been deleted, or has lost its Node.
func (r *Replay) checkStopped(p *pod) {
	r.checkPDBs(p)
	r.checkSurge(p)
}

func (r *Replay) noteBinding(p *pod) {
	switch n := r.nodeNamed(p.Spec.NodeName); {
	case n.closed() && p.owner().Kind == "DaemonSet":
		r.report.Seen[DaemonOnClosed]++
	case n.waiting && len(affinityTerms(p)) > 0:
		r.report.Seen[FollowerPlaced]++
	}
}

// checkEmpty is what keeps a pod that can preempt from being sent to do so.
func (r *Replay) checkEmpty(begun *machine) {
	if begun.reason != v1.DisruptionReasonEmpty {
		return
	}
	pods := r.podsOn(begun.Status.NodeName)
	needsRoom := func(p *pod) bool { return p.active() && !p.job && p.earnsNode() && !p.skipsReschedule() }
	if i := slices.IndexFunc(pods, func(p *pod) bool { return needsRoom(p) && !r.lately(p.boundAt) }); i >= 0 {
		r.violate(NotEmpty, "%s runs %s", begun.Name, pods[i].Name)
	}
}
