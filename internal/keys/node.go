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
	Problems    []Problem
}

// ForNode reads the annotations of a NodeClaim or a Node.
func ForNode(annotations map[string]string) Node {
	value, ok := annotations[apis.DeprovisioningPriorityAnnotationKey]
	if !ok {
		return Node{}
	}
	priority, err := strconv.ParseInt(normalize(value), 10, 32)
	if err != nil {
		return Node{HasPriority: true, Problems: []Problem{{
			Key:    apis.DeprovisioningPriorityAnnotationKey,
			Value:  value,
			Want:   `a whole number from -2147483648 to 2147483647, such as "100"`,
			Effect: "it counts as 0",
		}}}
	}
	return Node{HasPriority: true, Priority: int32(priority)}
}
