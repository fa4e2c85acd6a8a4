package model

import (
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// machine is a NodeClaim with its Node and pods, and the truth about what has happened to them. Its objects are
// replaced and never changed, since the cache shares them.
type machine struct {
	name, zone string
	pool       *pool
	claim      *v1.NodeClaim
	// node is nil until the machine has booted, when it becomes unbooted.
	node, unbooted *corev1.Node
	pods           []*pod
	// group has the machines of its rack, or only itself. predecessors are those that it was launched to replace.
	group, predecessors []*machine

	// bootAt is zero for a machine that never boots, which core deletes at failAt.
	bootAt, failAt               time.Time
	deletedAt, drainedAt, goneAt time.Time
	protectedAt, unprotectAt     time.Time
	// lastJobAt is when a job last ran on it.
	lastJobAt time.Time
	// deadline is the last that its jobs were told. It lapsed at reopenedAt, unless that is zero.
	deadline, reopenedAt time.Time

	// bad means that no pod becomes Ready on it.
	bad bool
	// ratedAt is when its removal began to count towards the pool's rate.
	ratedAt time.Time

	// choice is Karpenter's last choice of the machine.
	choice choice
	// takenBy is what first deleted it.
	takenBy decide.Cause
	// rivals are the causes that may be on record instead; see mayClaim.
	rivals []decide.Cause
	// causeUnknowable and recordUnknowable are set by a restart; see noteUnknowable.
	causeUnknowable, recordUnknowable bool
}

// choice is one try of Karpenter's to remove a machine.
type choice struct {
	cause decide.Cause
	at    time.Time
	// promised are the surging pods that were known to be Ready then, each with the start of its wait for a successor.
	promised map[*pod]time.Time
	// committedIn names the record, if one with mustFinish has reached the API server.
	committedIn string
	// bound means that a controller has learned of that commit, and inherited that it did so after a restart.
	bound, inherited bool
	// commitLost means that the commit was deleted, and that the controller crashed before it had written it again.
	commitLost bool
	// overdrawn means that the static pool has since given up another node in its place.
	overdrawn bool
	// outOfTurn means that it is replaced "now" or may be on the way back, and rated that it needs a share of the rate.
	outOfTurn, rated bool
	// forgotten means that a restart has found no record of its turn.
	forgotten bool
}

func (m *machine) uid() types.UID { return m.claim.UID }

func (m *machine) deleted() bool { return !m.deletedAt.IsZero() }

func (m *machine) undeleted() bool { return m.deletedAt.IsZero() }

func (m *machine) gone() bool { return !m.goneAt.IsZero() }

func (m *machine) running() bool { return m.node != nil && m.undeleted() }

func (m *machine) takesPods() bool {
	return m.running() && !slices.ContainsFunc(m.node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoSchedule
	})
}

func (m *machine) editClaim(change func(*v1.NodeClaim)) {
	m.claim = m.claim.DeepCopy()
	change(m.claim)
}

func (w *world) editNode(m *machine, change func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	change(m.node)
	m.node.ResourceVersion = w.next()
}

// setCondition makes a condition of the NodeClaim True for that reason, or removes it for an empty one.
func (w *world) setCondition(m *machine, conditionType, reason string) {
	m.editClaim(func(claim *v1.NodeClaim) {
		conditions := slices.DeleteFunc(claim.Status.Conditions, func(c status.Condition) bool { return c.Type == conditionType })
		if reason != "" {
			conditions = append(conditions, status.Condition{
				Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: metav1.NewTime(w.now),
			})
		}
		claim.Status.Conditions = conditions
	})
}

// setDisruptedTaint gives the Node core's taint, or takes that away.
func (w *world) setDisruptedTaint(m *machine, want bool) {
	if m.node == nil || inventory.HasDisruptedTaint(m.node) == want {
		return
	}
	w.editNode(m, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1.DisruptedTaintKey })
		if want {
			node.Spec.Taints = append(node.Spec.Taints, v1.DisruptedNoScheduleTaint)
		}
	})
}

// machine returns the one of a NodeClaim, whose UID is its name.
func (w *world) machine(claim types.UID) *machine { return w.byName[string(claim)] }

func (w *world) machinesFor(claims []types.UID) []*machine {
	return lo.Map(claims, func(claim types.UID, _ int) *machine { return w.machine(claim) })
}

func (w *world) machinesIn(units ...pack.Unit) []*machine {
	return w.machinesFor(inventory.UIDs(pack.Nodes(units...)))
}

func uidsOf(machines []*machine) []types.UID {
	return lo.Map(machines, func(m *machine, _ int) types.UID { return m.uid() })
}

func namesOf(machines []*machine) []string {
	return lo.Map(machines, func(m *machine, _ int) string { return m.name })
}
