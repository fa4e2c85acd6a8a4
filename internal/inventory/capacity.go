package inventory

import (
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Capacity is the amount of a resource that the node was launched with. The Node's own figure can fall to 0 while a
// device plugin is away, so it counts only for a resource that the provider does not know.
func (n *Node) Capacity(name corev1.ResourceName) resource.Quantity {
	// Some providers fill in only what is allocatable.
	larger := func(capacity, allocatable resource.Quantity) resource.Quantity {
		return lo.Ternary(capacity.Cmp(allocatable) > 0, capacity, allocatable)
	}
	amount := larger(n.Claim.Status.Capacity[name], n.Claim.Status.Allocatable[name])
	if amount.IsZero() && n.Node != nil {
		return larger(n.Node.Status.Capacity[name], n.Node.Status.Allocatable[name])
	}
	return amount
}

// LostCapacity reports whether the node once had an unknown amount of an extended resource. When a device plugin goes
// away, the kubelet goes on listing its resource, at 0.
func (n *Node) LostCapacity(name corev1.ResourceName) bool {
	amount := n.Capacity(name)
	return amount.IsZero() && n.Node != nil && lo.HasKey(n.Node.Status.Capacity, name) && strings.Contains(string(name), "/")
}
