// Package differential checks that the extension does no worse than stock Karpenter on the same workloads. It is pure:
// a Recorder is given one cluster's writes, and Compare the outcomes of two.
package differential

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// ExtraLaunches is how many more nodes than stock the extension may launch.
	ExtraLaunches = 2
	// Quiet is how long a cluster must go without a launch, a removal or a new pod to be at rest. That outlasts the first
	// back-off of a surge, and core's search and validation after it.
	Quiet = 90 * time.Second
	// chance is what an outage can gain by luck: an evicted pod may lose its planned room to a neighbour, and then waits
	// for the provisioner's batch and for a boot. It applies only to a workload that stock took down too.
	chance = 15 * time.Second
)

// Outcome is what happened on one cluster. Workloads are named by their label "app".
type Outcome struct {
	// Preempted has the workloads that lost a pod to the scheduler.
	Preempted sets.Set[string]
	// Excess is by how much each hard spread is above its maxSkew at the end.
	Excess map[string]int
	// Down is each workload's longest time without a Ready pod.
	Down     map[string]time.Duration
	Launches int
	AtRest   bool
}

// Kind is a way of doing worse.
type Kind string

// The kinds.
const (
	Preemption Kind = "preemption"
	Spread     Kind = "spread"
	Outage     Kind = "outage"
	Launches   Kind = "launches"
	Restless   Kind = "restless"
)

// Finding is one way in which the extension did worse.
type Finding struct {
	Kind   Kind
	Detail string
}

// Compare returns all the findings.
func Compare(stock, ours Outcome) []Finding {
	var found []Finding
	report := func(kind Kind, format string, args ...any) {
		found = append(found, Finding{Kind: kind, Detail: fmt.Sprintf(format, args...)})
	}
	for _, workload := range sets.List(ours.Preempted.Difference(stock.Preempted)) {
		report(Preemption, "a pod of %s was preempted, and on stock none was", workload)
	}
	for _, spread := range slices.Sorted(maps.Keys(ours.Excess)) {
		if ours.Excess[spread] > stock.Excess[spread] {
			report(Spread, "%s ends %d above its maxSkew, and on stock %d", spread, ours.Excess[spread], stock.Excess[spread])
		}
	}
	for _, workload := range slices.Sorted(maps.Keys(ours.Down)) {
		if theirs := stock.Down[workload]; theirs == 0 || ours.Down[workload] > theirs+chance {
			report(Outage, "%s was down for %s, and on stock for %s", workload, ours.Down[workload], theirs)
		}
	}
	if ours.Launches > stock.Launches+ExtraLaunches {
		report(Launches, "%d nodes were launched, and on stock %d", ours.Launches, stock.Launches)
	}
	if !ours.AtRest {
		report(Restless, "nodes or pods were still coming and going")
	}
	return found
}
