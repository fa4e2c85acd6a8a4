package inventory

import (
	"cmp"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// This file reads what the NodeRemovals say of nodes and pools. Earlier releases kept the same on the NodePool, or
// nowhere. That is read here too, until the controller has put it on record and erased it.

// records has what the NodeRemovals that are in use say. The zero value is for none.
type records struct {
	// committed has the NodeClaims that must be deleted, turns the rollouts' turns, and rated what counts towards a
	// rate. All are keyed by the pool's UID, so that a record has no say over the nodes of another pool.
	committed map[types.UID][]types.UID
	turns     map[types.UID]*marks.Turn
	rated     map[types.UID][]RateUse
	// named has the NodeClaims that wait after a "remove". It is keyed by the pool's name, since a pool that is created
	// again adopts its orphans, and would otherwise give up other nodes in their place.
	named map[string][]types.UID
	// replacements has the names of the NodeClaims that have been launched for a node, by its NodeClaim's UID.
	replacements map[types.UID][]string
	// closures is keyed by the NodeClaim's UID.
	closures map[types.UID]*marks.Closure
	// interrupted has the same key. A record does not say how urgent the notice was.
	interrupted map[types.UID]Interruption
}

// InterruptedCause is the cause in the record of an interrupted node.
const InterruptedCause = "Interrupted"

func readRecords(all []*v1alpha1.NodeRemoval) records {
	found := records{
		committed: map[types.UID][]types.UID{}, named: map[string][]types.UID{},
		turns: map[types.UID]*marks.Turn{}, closures: map[types.UID]*marks.Closure{},
		interrupted:  map[types.UID]Interruption{},
		replacements: map[types.UID][]string{}, rated: map[types.UID][]RateUse{},
	}
	for _, record := range all {
		pool := record.Spec.NodePoolUID
		if turn := marks.TurnFrom(record.Status.Turn); turn != nil && turn.Follows(found.turns[pool]) {
			found.turns[pool] = turn
		}
		if use := RateUseOf(record); use.Nodes > 0 {
			found.rated[pool] = append(found.rated[pool], use)
		}
		if record.Status.Phase.Finished() {
			continue
		}
		for _, node := range record.Spec.Nodes {
			if record.Status.MustFinish && record.Status.Phase == v1alpha1.PhaseCommitted {
				found.committed[pool] = append(found.committed[pool], node.UID)
			}
			if node.Named && record.Status.Phase == v1alpha1.PhaseWaiting {
				found.named[record.Spec.NodePool] = append(found.named[record.Spec.NodePool], node.UID)
			}
			if record.Spec.Cause == InterruptedCause {
				found.interrupted[node.UID] = InterruptionAnnounced
			}
			if !record.Status.Phase.Finished() {
				found.replacements[node.UID] = record.Status.Replacements
			}
			if node.Closure != nil {
				found.closures[node.UID] = marks.ClosureFrom(node.Closure)
			}
		}
	}
	return found
}

func (p *Pool) readRecords(recorded records) {
	p.committed = marks.UIDs(p.NodePool, marks.RemovingAnnotationKey).Insert(recorded.committed[p.UID]...)
	p.listed = marks.UIDs(p.NodePool, marks.RemoveNextAnnotationKey).Insert(recorded.named[p.Name]...)
	// Without any record, the nodes that are being replaced show whose turn it is.
	annotated, _ := marks.TurnOf(p.NodePool)
	p.Turn = cmp.Or(recorded.turns[p.UID], annotated)
	p.readRate(recorded.rated[p.UID])
}

// readTaint takes a closure that has been wiped off the Node from its copy.
func (n *Node) readTaint(reader keys.Reader, copied *marks.Closure) {
	n.TaintState = taintStateOf(n.Node, copied)
	if n.TaintMode != Closed || n.Closure != nil || n.TaintedAt.IsZero() {
		return
	}
	// The first release kept no record, and its deadlines follow from the taint. After any later one a missing record is
	// a lost one, whose deadline may have been later: there is none until the pods have been told a new one.
	n.Closure = &marks.Closure{Since: n.TaintedAt.UTC()}
	if wait := MaxWait(n.PoolKeys, n.Claim); wait != nil && !reader.Stock && n.Pool != nil && n.Pool.leftByFirstRelease() {
		n.Closure.Wait, n.Closure.Deadline = &metav1.Duration{Duration: *wait}, n.TaintedAt.Add(*wait).UTC()
		n.Pool.DeadlinesUnrecorded = true
	}
}

// leftByFirstRelease reports whether the pool lacks the condition that every later release writes.
func (p *Pool) leftByFirstRelease() bool {
	return !slices.ContainsFunc(p.Status.Conditions, func(c status.Condition) bool {
		return c.Type == apis.ConditionTypeScaleDownController
	})
}
