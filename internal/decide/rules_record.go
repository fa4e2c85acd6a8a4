package decide

import (
	"time"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about the NodeRemovals that safety needs: the commit of a group, and the turn of a rollout.

const allowRecords WayOut = "Let Karpenter list, create and update NodeRemovals: upgrade its chart, which has the CRD and the rights, " +
	"or mend the admission policy that refuses them."

// recordPatience is how long a command of core's waits for its record. Meanwhile it has its places under the limits.
const recordPatience = time.Minute

// recordRefused lets a static pool try again, which costs nothing. A try of core's would launch replacements.
func recordRefused(s subject) []Blocker {
	refusal := s.observed().RecordError
	if refusal == "" || s.Deleting {
		return nil
	}
	b := s.stuck("its NodeRemoval is refused", allowRecords,
		say("The node is deleted only once its NodeRemoval is stored, and the API server refuses that: %s", quote(refusal)))
	b.Observed, b.Advisory = true, s.method == ByScaleDown
	return []Blocker{b}
}

// turnNotRecorded stops a paced rollout whose turn a restart would lose, and with it the pause.
func turnNotRecorded(s subject) []Blocker {
	refusal := s.cycle.observed.TurnErrors[s.Pool.UID]
	if refusal == "" || s.cycle.rollouts[s.Pool] == nil || s.ReplaceNow() {
		return nil
	}
	b := Blocker{
		Reason: apis.ReasonRolloutStuck, Brief: "its turn cannot be stored", WayOut: allowRecords, Observed: true,
		// A node that has closed in its turn keeps its deadline.
		Lasting: s.TaintMode != inventory.Closed,
	}
	return []Blocker{s.byPool(b,
		say("The rollout of NodePool %s keeps its turn in a NodeRemoval, and the API server refuses that: %s", s.Pool.Name, quote(refusal)))}
}
