package marks

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// FenceBudget is the nodes of the budget that a fence adds. Core reads it as 0, and the spelling tells it from a user's.
const FenceBudget = "00"

// FenceTaint keeps new pods off the nodes of a fence. Unlike a cordon, it can never be mistaken for a user's.
var FenceTaint = corev1.Taint{Key: FenceAnnotationKey, Effect: corev1.TaintEffectNoSchedule}

// Fence is the record on a static NodePool whose launches and disruptions are barred while named nodes are deleted.
type Fence struct {
	Nodes []FencedNode `json:"nodes"`
	// Replicas are the pool's before the removal.
	Replicas int64 `json:"replicas"`
	// Limits are the pool's before the removal, as they were written. Nil means that it had none.
	Limits map[string]intstr.IntOrString `json:"limits,omitzero"`
	// Counted means that the pool's status.nodes was up to date, so that a later fall in it is news.
	Counted bool `json:"counted,omitempty"`
}

// FencedNode is a node to remove. It has its names so that the command can be repeated after it has gone.
type FencedNode struct {
	UID       types.UID `json:"uid"`
	NodeClaim string    `json:"nodeClaim"`
	Node      string    `json:"node,omitempty"`
}

// FenceOf reads the record, which is nil where there is none.
func FenceOf(pool metav1.Object) (*Fence, error) {
	fence, err := read[Fence](pool, FenceAnnotationKey)
	if fence != nil && (len(fence.Nodes) == 0 || fence.Replicas < int64(len(fence.Nodes)) || slices.Contains(fence.UIDs(), "")) {
		return nil, fmt.Errorf("reading %s on %s, it has no usable nodes and replicas", FenceAnnotationKey, pool.GetName())
	}
	return fence, err
}

// SetFence writes the record, or removes it for nil.
func SetFence(pool metav1.Object, fence *Fence) { set(pool, FenceAnnotationKey, encode(fence)) }

// Target is the pool's replicas once all the nodes have been deleted.
func (f *Fence) Target() int64 { return f.Replicas - int64(len(f.Nodes)) }

// UIDs lists the NodeClaims to delete.
func (f *Fence) UIDs() []types.UID {
	return lo.Map(f.Nodes, func(n FencedNode, _ int) types.UID { return n.UID })
}
