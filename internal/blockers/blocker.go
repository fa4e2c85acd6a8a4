// Package blockers says why a node stays, as data. It is pure. The condition, the annotations, the metrics and the
// plugin are all rendered from its reports.
package blockers

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Report is the answer for one node.
type Report struct {
	// Reason is the first blocker's, or else Eligible, Disrupting or NotEvaluated.
	Reason   apis.Reason
	Blockers []Blocker
	// remark stands in for the blockers' messages where there are none.
	remark string
}

// Status is the status of the condition.
func (r Report) Status() metav1.ConditionStatus {
	switch {
	case len(r.Blockers) > 0:
		return metav1.ConditionTrue
	case r.Reason == apis.ReasonNotEvaluated:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionFalse
	}
}

// Blocker is one thing that keeps a node.
type Blocker struct {
	Reason apis.Reason
	// Brief fits in a table's cell.
	Brief string
	// Objects are all that cause it, sorted.
	Objects []Object
	// Until is when it ends by itself, if that is known.
	Until time.Time

	clauses []clause
}

// Object is an API object that causes a blocker.
type Object struct {
	Kind string
	client.Object
}

// String is namespace/name, or the name of an object that has no namespace.
func (o Object) String() string {
	if o.GetNamespace() == "" {
		return o.GetName()
	}
	return o.GetNamespace() + "/" + o.GetName()
}

// sorted puts the objects in order and drops repeats.
func sorted(objects []Object) []Object {
	compare := func(a, b Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	}
	slices.SortFunc(objects, compare)
	return slices.CompactFunc(objects, func(a, b Object) bool { return compare(a, b) == 0 })
}

func podObjects(pods []*corev1.Pod) []Object {
	return sorted(lo.Map(pods, func(pod *corev1.Pod, _ int) Object { return Object{Kind: "Pod", Object: pod} }))
}

func pdbObjects(pdbs []*policyv1.PodDisruptionBudget) []Object {
	return sorted(lo.Map(pdbs, func(pdb *policyv1.PodDisruptionBudget, _ int) Object {
		return Object{Kind: "PodDisruptionBudget", Object: pdb}
	}))
}

func nodeObject(n *inventory.Node) Object {
	if n.Node != nil {
		return Object{Kind: "Node", Object: n.Node}
	}
	return Object{Kind: "NodeClaim", Object: n.Claim}
}

func nodeObjects(nodes []*inventory.Node) []Object {
	return sorted(lo.Map(nodes, func(n *inventory.Node, _ int) Object { return nodeObject(n) }))
}

func poolObjects(pool *inventory.Pool) []Object {
	return []Object{{Kind: "NodePool", Object: pool.NodePool}}
}
