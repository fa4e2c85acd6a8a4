package soak

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	// noticeTime is how long a controller may act on what is no longer so. Its cache is behind after an API server
	// restart, and consolidation takes 15 seconds from a decision to the write that shows it.
	noticeTime = 30 * time.Second
	// writeLag is how much later a write may be seen here than its author read the clock.
	writeLag = 10 * time.Second
)

// Replay is the cluster as of one change, and what has been found on the way there.
type Replay struct {
	parallelism int
	now         time.Time
	// pools and nodes keep those that are gone.
	pools    map[string]*pool
	nodes    map[string]*node
	machines map[string]*machine
	// lost keeps the machines that others deleted, also once they are gone.
	lost []*machine
	// departed are the machines that have gone.
	departed map[types.UID]*machine
	records  map[string]*v1alpha1.NodeRemoval
	// recordNames has, for each NodeClaim, the records that list it.
	recordNames map[types.UID]sets.Set[string]
	pauses      map[string]*pause
	pods        map[string]*pod
	daemonSets  map[string]daemonSet
	workloads   map[string]*workload
	// podsByJob has every pod that a Job has had.
	podsByJob map[string][]string
	leader    leader
	// stalledAt has the leader's working time at which each stall was first seen.
	stalledAt map[Finding]time.Duration
	// reported are the stalls that have become violations.
	reported []Finding
	report   Report
}

// NewReplay returns an empty cluster under --max-scale-down-parallelism.
func NewReplay(parallelism int) *Replay {
	return &Replay{
		parallelism: parallelism,
		pools:       map[string]*pool{},
		nodes:       map[string]*node{},
		machines:    map[string]*machine{},
		departed:    map[types.UID]*machine{},
		records:     map[string]*v1alpha1.NodeRemoval{},
		recordNames: map[types.UID]sets.Set[string]{},
		pauses:      map[string]*pause{},
		pods:        map[string]*pod{},
		daemonSets:  map[string]daemonSet{},
		workloads:   map[string]*workload{},
		podsByJob:   map[string][]string{},
		report:      Report{Seen: map[Activity]int{}},
	}
}

// Apply must be given every change, in the order of writing.
func (r *Replay) Apply(change Change) {
	r.now = change.At
	switch object := change.Object.(type) {
	case *v1.NodePool:
		r.applyPool(object, change.Gone)
	case *v1.NodeClaim:
		r.applyClaim(object, change.Gone)
	case *v1alpha1.NodeRemoval:
		r.applyRecord(object, change.Gone)
	case *v1alpha1.DisruptionPause:
		r.applyPause(object, change.Gone)
	case *corev1.Node:
		r.applyNode(object, change.Gone)
		if object.Annotations[apis.ReplaceAnnotationKey] != "" {
			r.noteHurry(r.machineOn(object.Name))
		}
	case *corev1.Pod:
		r.applyPod(object, change.Gone)
	case *appsv1.DaemonSet:
		r.applyDaemonSet(object, change.Gone)
	case *appsv1.Deployment:
		r.applyDeployment(object, change.Gone)
	case *policyv1.PodDisruptionBudget:
		r.applyPDB(object, change.Gone)
	case *corev1.Event:
		if !change.Gone {
			r.applyEvent(object)
		}
	case *coordinationv1.Lease:
		r.applyLease(object)
	}
}

// Report judges the history so far.
func (r *Replay) Report() Report {
	report := r.report
	report.Leftovers, report.Eligible, report.Seen = r.leftovers(), names(r.eligible()), maps.Clone(report.Seen)
	report.Unreplaced = r.unreplaced()
	return report
}

// lately reports whether a controller may not know yet of what happened then. The zero time is long ago.
func (r *Replay) lately(then time.Time) bool { return r.now.Sub(then) <= noticeTime }

func (r *Replay) note(format string, args ...any) {
	r.report.Journal = append(r.report.Journal, r.now.Format(time.StampMilli)+" "+fmt.Sprintf(format, args...))
}

func (r *Replay) violate(fault Fault, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	r.note("%s: %s", fault, detail)
	r.report.Violations = append(r.report.Violations, Finding{fault, r.now.Format(time.StampMilli) + " " + detail})
}

// where is sorted by name, so that one history always gives one report.
func where[K ~string, T any](byName map[K]T, test func(T) bool) []T {
	matches := lo.PickBy(byName, func(_ K, value T) bool { return test(value) })
	return lo.Map(slices.Sorted(maps.Keys(matches)), func(name K, _ int) T { return matches[name] })
}
