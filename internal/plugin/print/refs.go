package print

import (
	"cmp"
	"strings"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// Machine names a node both ways. Node is empty until it has joined, and NodeClaim where Karpenter does not manage it.
type Machine struct {
	NodeClaim string `json:"nodeClaim"`
	Node      string `json:"node"`
}

// MachineOf returns the node's two names.
func MachineOf(n *inventory.Node) Machine {
	m := Machine{NodeClaim: n.Claim.Name}
	if n.Node != nil {
		m.Node = n.Node.Name
	}
	return m
}

// DisplayName returns the Node's name, or the NodeClaim's until there is a Node.
func (m Machine) DisplayName() string { return cmp.Or(m.Node, m.NodeClaim) }

// Reference names an API object.
type Reference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// ReferenceTo names an object of the given kind.
func ReferenceTo(kind string, object client.Object) Reference {
	return Reference{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Path returns "namespace/name", or only the name of an object that has no namespace.
func (r Reference) Path() string { return strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

func (r Reference) String() string { return r.Kind + " " + r.Path() }

// Described is a reference with what helps to find whom to ask about the object.
type Described struct {
	Reference
	Owner *Reference `json:"owner,omitempty"`
	// Since is when a pod started, or another object was created.
	Since time.Time `json:"since,omitzero"`
}

// Describe names an object of the given kind, with its owner and its age.
func Describe(kind string, object client.Object) Described {
	d := Described{Reference: ReferenceTo(kind, object), Owner: OwnerOf(object), Since: object.GetCreationTimestamp().UTC()}
	if pod, ok := object.(*corev1.Pod); ok && pod.Status.StartTime != nil {
		d.Since = pod.Status.StartTime.UTC()
	}
	return d
}

// OwnerOf returns the workload that a user would edit, or nil.
func OwnerOf(object client.Object) *Reference {
	// A pod that waits for its successor is still its Deployment's.
	if pod, ok := object.(*corev1.Pod); ok && marks.IsReleased(pod) {
		pod = pod.DeepCopy()
		marks.RestorePod(pod)
		object = pod
	}
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil {
		return nil
	}
	// A Deployment names each ReplicaSet after itself and the hash that it labels the pods with, so this takes no read.
	deployment, hashed := strings.CutSuffix(owner.Name, "-"+object.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey])
	if hashed && owner.Kind == "ReplicaSet" && owner.APIVersion == appsv1.SchemeGroupVersion.String() {
		return &Reference{Kind: "Deployment", Namespace: object.GetNamespace(), Name: deployment}
	}
	// A mirror pod's owner is its Node, which is in no namespace.
	return &Reference{Kind: owner.Kind, Namespace: lo.Ternary(owner.Kind == "Node", "", object.GetNamespace()), Name: owner.Name}
}

// DescribePods calls Describe for each pod.
func DescribePods(pods []*corev1.Pod) []Described {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) Described { return Describe("Pod", pod) })
}

// Some joins the first three names and counts the rest.
func Some(names []string) string { return words.Some(names, 3) }

// NamesOf returns the names that an operator knows the nodes by.
func NamesOf(nodes []*inventory.Node) []string {
	return lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Name() })
}

// OwnerCell gives the owner as a table shows it.
func (d Described) OwnerCell() string {
	if d.Owner == nil {
		return None
	}
	return d.Owner.Kind + "/" + d.Owner.Name
}
