package keys

import (
	"strconv"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Node is what the annotations of a NodeClaim or a Node ask for.
type Node struct {
	// HasPriority is true for an unusable value too: a NodeClaim's wins over its Node's even then.
	HasPriority bool
	Priority    int32
	// ScaleDownDisabled is cluster-autoscaler's do-not-disrupt.
	ScaleDownDisabled bool
	// Replace is true of "now" too.
	Replace, ReplaceNow bool
	Remove              Mark
	Problems            []Problem
}

// Mark is what the remove key says of a node.
type Mark int

// The values of the remove key.
const (
	// MarkAbsent differs from Unmarked, which is "false", in that the Node's value then counts.
	MarkAbsent Mark = iota
	Unmarked
	Marked
	// MarkUnusable may mean either, so the node stays and no other goes in its place.
	MarkUnusable
)

func readMark(annotations map[string]string, problems *[]Problem) Mark {
	value, present := annotations[apis.RemoveAnnotationKey]
	if !present {
		return MarkAbsent
	}
	switch is, ok := Word(value); {
	case is:
		return Marked
	case ok:
		return Unmarked
	}
	*problems = append(*problems, Problem{
		Key: apis.RemoveAnnotationKey, Value: value, Want: wantWord,
		Effect: "a static pool that shrinks gives up neither this node nor another in its place",
	})
	return MarkUnusable
}

// TemplateMarks reports whether the pool gives each new node the remove key, which is then ignored on all.
func (r Reader) TemplateMarks(pool *v1.NodePool) bool {
	return r.Node(pool.Spec.Template.Annotations).Remove >= Marked
}

// Node reads the annotations of a NodeClaim or a Node.
func (r Reader) Node(annotations map[string]string) Node {
	var n Node
	if r.HonorAutoscaler {
		n.ScaleDownDisabled = switchedOn(annotations, apis.AutoscalerScaleDownDisabledAnnotationKey, &n.Problems)
	}
	if r.Stock {
		return n
	}
	if value, present := annotations[apis.ReplaceAnnotationKey]; present {
		on, ok := Word(value)
		n.ReplaceNow = normalize(value) == apis.ReplaceNow
		if n.Replace = on || n.ReplaceNow; !ok && !n.ReplaceNow {
			n.Problems = append(n.Problems, Problem{Key: apis.ReplaceAnnotationKey, Value: value, Want: `"true", "now" or "false"`, Effect: ignored})
		}
	}
	n.Remove = readMark(annotations, &n.Problems)
	var value string
	if value, n.HasPriority = annotations[apis.DeprovisioningPriorityAnnotationKey]; !n.HasPriority {
		return n
	}
	if priority, err := strconv.ParseInt(normalize(value), 10, 32); err == nil {
		n.Priority = int32(priority)
	} else {
		n.Problems = append(n.Problems, Problem{
			Key:    apis.DeprovisioningPriorityAnnotationKey,
			Value:  value,
			Want:   `a whole number from -2147483648 to 2147483647, such as "100"`,
			Effect: "it counts as 0",
		})
	}
	return n
}
