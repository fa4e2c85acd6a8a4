package keys

import (
	"strconv"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Node is what the annotations of a NodeClaim or a Node ask for.
type Node struct {
	// HasPriority is true for an unusable value too: a NodeClaim's wins over its Node's even then.
	HasPriority bool
	Priority    int32
	// ScaleDownDisabled is cluster-autoscaler's do-not-disrupt.
	ScaleDownDisabled bool
	Replace           bool
	Problems          []Problem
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
	n.Replace = switchedOn(annotations, apis.ReplaceAnnotationKey, &n.Problems)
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
