package differential

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Recorder follows the pods, Nodes and NodeClaims of one cluster. It shares no code with the product.
type Recorder struct {
	pods   map[types.UID]*corev1.Pod
	nodes  map[string]*corev1.Node
	claims sets.Set[types.UID]

	// guarded are the workloads under a budget that never opens. Their outages count under a name of their own, since
	// stock takes them down too once that budget has gone.
	guarded   sets.Set[string]
	downSince map[string]time.Time
	changedAt time.Time
	outcome   Outcome
}

// NewRecorder returns a Recorder that has seen nothing.
func NewRecorder() *Recorder {
	r := &Recorder{pods: map[types.UID]*corev1.Pod{}, nodes: map[string]*corev1.Node{}, claims: sets.New[types.UID]()}
	r.Begin(time.Time{})
	return r
}

// Begin forgets what the set-up has done.
func (r *Recorder) Begin(now time.Time, guarded ...string) {
	r.guarded, r.downSince, r.changedAt = sets.New(guarded...), map[string]time.Time{}, now
	r.outcome = Outcome{Preempted: sets.New[string](), Down: map[string]time.Duration{}}
}

// Unguard says that the budgets which never open are about to be deleted.
func (r *Recorder) Unguard(now time.Time) {
	r.noteOutages(now)
	r.guarded, r.changedAt = nil, now
}

// Observe takes one write.
func (r *Recorder) Observe(object client.Object, gone bool, now time.Time) {
	switch o := object.(type) {
	case *v1.NodeClaim:
		if !r.claims.Has(o.UID) {
			r.claims.Insert(o.UID)
			r.outcome.Launches++
			r.changedAt = now
		}
		if gone {
			r.changedAt = now
		}
	case *corev1.Node:
		r.nodes[o.Name] = o
		if gone {
			delete(r.nodes, o.Name)
		}
	case *corev1.Pod:
		r.observePod(o, gone, now)
	}
}

func (r *Recorder) observePod(pod *corev1.Pod, gone bool, now time.Time) {
	app := pod.Labels["app"]
	if r.pods[pod.UID] == nil {
		r.changedAt = now
	}
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonPreemptionByScheduler }) {
		r.outcome.Preempted.Insert(app)
	}
	r.noteOutages(now)
	wasUp := r.up(app)
	r.pods[pod.UID] = pod
	if gone {
		delete(r.pods, pod.UID)
	}
	if r.up(app) {
		delete(r.downSince, app)
	} else if wasUp {
		r.downSince[app] = now
	}
}

func (r *Recorder) up(app string) bool {
	return lo.SomeBy(lo.Values(r.pods), func(pod *corev1.Pod) bool {
		return pod.Labels["app"] == app && podutils.IsActive(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
}

// noteOutages counts the outages that are under way, up to now.
func (r *Recorder) noteOutages(now time.Time) {
	for app, since := range r.downSince {
		name := app + lo.Ternary(r.guarded.Has(app), " under its budget", "")
		r.outcome.Down[name] = max(r.outcome.Down[name], now.Sub(since))
	}
}

// Outcome returns the outcome so far.
func (r *Recorder) Outcome(now time.Time) Outcome {
	r.noteOutages(now)
	o := r.outcome
	o.Preempted, o.Down, o.Excess = o.Preempted.Clone(), maps.Clone(o.Down), map[string]int{}
	o.AtRest = now.Sub(r.changedAt) >= Quiet
	for _, pod := range r.pods {
		for _, spread := range pod.Spec.TopologySpreadConstraints {
			if excess := r.skew(pod.Namespace, spread) - int(spread.MaxSkew); excess > 0 && spread.WhenUnsatisfiable == corev1.DoNotSchedule {
				o.Excess[metav1.FormatLabelSelector(spread.LabelSelector)+" over "+spread.TopologyKey] = excess
			}
		}
	}
	return o
}

func (r *Recorder) skew(namespace string, spread corev1.TopologySpreadConstraint) int {
	selector, counts := lo.Must(metav1.LabelSelectorAsSelector(spread.LabelSelector)), map[string]int{}
	for _, node := range r.nodes {
		counts[node.Labels[spread.TopologyKey]] = 0
	}
	for _, pod := range r.pods {
		if node := r.nodes[pod.Spec.NodeName]; node != nil && pod.Namespace == namespace && podutils.IsActive(pod) && selector.Matches(labels.Set(pod.Labels)) {
			counts[node.Labels[spread.TopologyKey]]++
		}
	}
	return lo.Max(lo.Values(counts)) - lo.Min(lo.Values(counts))
}
