package inventory

import (
	"cmp"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/keys"
)

// Node is the fact sheet of one machine: its NodeClaim, its Node and its pods.
type Node struct {
	Claim *v1.NodeClaim
	// Node is nil until the machine has joined the cluster.
	Node *corev1.Node
	// Pool is nil where no NodePool owns the NodeClaim.
	Pool *Pool

	Zone     string
	Priority int32

	Launched bool
	Ready    bool
	Cordoned bool
	// Deleting means that the NodeClaim or the Node has been deleted.
	Deleting bool
	// Disrupting means that core has decided to remove the node, and may still be waiting for a replacement.
	Disrupting bool
	// DoNotDisrupt means that the Node or the NodeClaim itself carries that annotation.
	DoNotDisrupt bool

	// Movable are the pods that a drain would evict and that would then need a new home.
	Movable []*corev1.Pod
	// Protections are the pods with an active do-not-disrupt.
	Protections []Protection
	// Undrainable are the pods that PodDisruptionBudgets keep from being evicted now.
	Undrainable []Undrainable
	// DisruptionCost is core's cost of evicting the movable pods, discounted as the node nears its expiry.
	DisruptionCost float64
}

func newNode(claim *v1.NodeClaim, node *corev1.Node, marked bool) *Node {
	settings := keys.ForNode(claim.Annotations)
	n := &Node{
		Claim:    claim,
		Node:     node,
		Zone:     claim.Labels[corev1.LabelTopologyZone],
		Priority: settings.Priority,
		Launched: claim.Status.ProviderID != "",
		Deleting: !claim.DeletionTimestamp.IsZero(),
		// A reboot sets the disruption reason too, but keeps the machine.
		Disrupting:   marked || IsTrue(claim, v1.ConditionTypeDisruptionReason) && !IsTrue(claim, v1.ConditionTypeRebooting),
		DoNotDisrupt: claim.Annotations[v1.DoNotDisruptAnnotationKey] == "true",
	}
	if node == nil {
		return n
	}
	if !settings.HasPriority {
		n.Priority = keys.ForNode(node.Annotations).Priority
	}
	n.Zone = cmp.Or(node.Labels[corev1.LabelTopologyZone], n.Zone)
	n.Ready = nodeutils.GetCondition(node, corev1.NodeReady).Status == corev1.ConditionTrue
	n.Cordoned = node.Spec.Unschedulable
	n.Deleting = n.Deleting || !node.DeletionTimestamp.IsZero()
	n.DoNotDisrupt = n.DoNotDisrupt || node.Annotations[v1.DoNotDisruptAnnotationKey] == "true"
	return n
}

// Name is the name that an operator knows the machine by: its Node's, or its NodeClaim's until there is one.
func (n *Node) Name() string {
	if n.Node != nil {
		return n.Node.Name
	}
	return n.Claim.Name
}

// Leaving reports whether the node's removal has been decided.
func (n *Node) Leaving() bool { return n.Deleting || n.Disrupting }

// Protected reports an active do-not-disrupt on the node or on one of its pods.
func (n *Node) Protected() bool { return n.DoNotDisrupt || len(n.Protections) > 0 }

// Condition finds a condition of a NodeClaim, or returns nil. Core's StatusConditions would write to the object.
func Condition(claim *v1.NodeClaim, conditionType string) *status.Condition {
	for i := range claim.Status.Conditions {
		if claim.Status.Conditions[i].Type == conditionType {
			return &claim.Status.Conditions[i]
		}
	}
	return nil
}

// IsTrue reports whether a NodeClaim has the condition with status True.
func IsTrue(claim *v1.NodeClaim, conditionType string) bool {
	return Condition(claim, conditionType).IsTrue()
}
