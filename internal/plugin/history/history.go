package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Filter narrows a history. Its zero value keeps every removal.
type Filter struct {
	// Since leaves out the removals that ended before it.
	Since    time.Time
	NodePool string
	// Namespace keeps the removals that list one of its pods, and of their pods only those.
	Namespace string
}

// History is the result of history.
type History struct {
	Removals []Removal `json:"removals"`
	Totals   []Total   `json:"totals"`
	Warnings []string  `json:"warnings"`

	now time.Time
}

// Outcome says how a removal has ended.
type Outcome string

// The outcomes.
const (
	Removed          = Outcome(v1alpha1.PhaseRemoved)
	GivenUp          = Outcome(v1alpha1.PhaseGivenUp)
	Underway Outcome = "Underway"
)

// Removal is a NodeRemoval without what only the controller needs.
type Removal struct {
	Name        string         `json:"name"`
	NodePool    string         `json:"nodePool"`
	Nodes       []Node         `json:"nodes"`
	Cause       decide.Cause   `json:"cause"`
	DriftReason string         `json:"driftReason,omitempty"`
	Why         string         `json:"why,omitempty"`
	RequestedBy string         `json:"requestedBy,omitempty"`
	Outcome     Outcome        `json:"outcome"`
	Phase       v1alpha1.Phase `json:"phase"`
	// Message says why the removal was given up.
	Message      string         `json:"message,omitempty"`
	Replacements []string       `json:"replacements"`
	Pods         []v1alpha1.Pod `json:"pods"`
	// MorePods counts those that the record had no room for. They may be of any namespace.
	MorePods    int       `json:"morePods,omitempty"`
	StartedAt   time.Time `json:"startedAt"`
	CommittedAt time.Time `json:"committedAt,omitzero"`
	FinishedAt  time.Time `json:"finishedAt,omitzero"`
}

// Node is one machine of a removal.
type Node struct {
	print.Machine
	Zone         string `json:"zone,omitempty"`
	InstanceType string `json:"instanceType,omitempty"`
	CapacityType string `json:"capacityType,omitempty"`
	// PricePerHour is nil where the record has no usable price.
	PricePerHour *float64 `json:"pricePerHour,omitempty"`
}

// Total sums up the removals of one cause.
type Total struct {
	Cause decide.Cause `json:"cause"`
	// These three count removals by their outcome.
	Removed  int `json:"removed"`
	GivenUp  int `json:"givenUp"`
	Underway int `json:"underway"`
	// Nodes counts those that went, and Pods those that they are known to have evicted.
	Nodes int `json:"nodes"`
	Pods  int `json:"pods"`
}

// Of returns the history that the records tell, oldest first.
func Of(records []*v1alpha1.NodeRemoval, filter Filter, now time.Time) *History {
	h := &History{Removals: []Removal{}, Warnings: []string{}, now: now}
	incomplete := 0
	for _, record := range records {
		// A record without nodes only carries a rollout's turn.
		if len(record.Spec.Nodes) == 0 || filter.NodePool != "" && record.Spec.NodePool != filter.NodePool {
			continue
		}
		r := RemovalOf(record)
		if r.Outcome != Underway && r.at().Before(filter.Since) {
			continue
		}
		if filter.Namespace != "" {
			if r.MorePods > 0 {
				incomplete++
			}
			r.Pods = lo.Filter(r.Pods, func(pod v1alpha1.Pod, _ int) bool { return pod.Namespace == filter.Namespace })
			if len(r.Pods) == 0 {
				continue
			}
		}
		h.Removals = append(h.Removals, r)
	}
	slices.SortFunc(h.Removals, Compare)
	h.Totals = totalsOf(h.Removals)
	if incomplete > 0 {
		h.Warnings = append(h.Warnings, fmt.Sprintf("Pods of namespace %s may be missing: %s had more pods than a record names.",
			filter.Namespace, words.Count(incomplete, "removal")))
	}
	return h
}

// RemovalOf reads one record.
func RemovalOf(record *v1alpha1.NodeRemoval) Removal {
	spec, state := record.Spec, record.Status
	r := Removal{
		Name: record.Name, NodePool: spec.NodePool, Cause: decide.Cause(spec.Cause), DriftReason: spec.DriftReason, Why: spec.Why,
		RequestedBy: spec.RequestedBy, Outcome: Underway, Phase: state.Phase, Message: state.Message,
		Replacements: lo.CoalesceSliceOrEmpty(state.Replacements), Pods: lo.CoalesceSliceOrEmpty(state.Pods), MorePods: int(max(0, state.MorePods)),
		StartedAt: timeOf(&state.StartedAt), CommittedAt: timeOf(state.CommittedAt), FinishedAt: timeOf(state.FinishedAt),
	}
	if state.Phase.Finished() {
		r.Outcome = Outcome(state.Phase)
	}
	for _, n := range spec.Nodes {
		r.Nodes = append(r.Nodes, Node{
			Machine: print.Machine{NodeClaim: n.NodeClaim, Node: n.Node},
			Zone:    n.Zone, InstanceType: n.InstanceType, CapacityType: n.CapacityType, PricePerHour: priceOf(n.PricePerHour),
		})
	}
	return r
}

// timeOf leaves out a time that JSON cannot hold, so that one such record does not spoil the whole answer.
func timeOf(stored *metav1.Time) time.Time {
	t := lo.FromPtr(stored).UTC()
	if t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func priceOf(stored string) *float64 {
	price, err := strconv.ParseFloat(stored, 64)
	if err != nil || math.IsNaN(price) || math.IsInf(price, 0) {
		return nil
	}
	return &price
}

// at is when the removal ended, or else when it began.
func (r Removal) at() time.Time { return lo.Latest(r.StartedAt, r.FinishedAt) }

// Compare puts the older of two removals first.
func Compare(a, b Removal) int { return cmp.Or(a.at().Compare(b.at()), cmp.Compare(a.Name, b.Name)) }

func (r Removal) evicted() int {
	return lo.CountBy(r.Pods, func(pod v1alpha1.Pod) bool { return pod.Evicted })
}

// totalsOf puts the cause that took most nodes first.
func totalsOf(removals []Removal) []Total {
	byCause := map[decide.Cause]Total{}
	for _, r := range removals {
		total := byCause[r.Cause]
		total.Cause = r.Cause
		total.Pods += r.evicted()
		switch r.Outcome {
		case Removed:
			total.Removed++
			total.Nodes += len(r.Nodes)
		case GivenUp:
			total.GivenUp++
		case Underway:
			total.Underway++
		}
		byCause[r.Cause] = total
	}
	totals := lo.Values(byCause)
	slices.SortFunc(totals, func(a, b Total) int { return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Cause, b.Cause)) })
	return totals
}
