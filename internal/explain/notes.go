package explain

import (
	"fmt"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Note is about an annotation that does not do what its writer may think. It keeps no node.
type Note struct {
	Object  decide.Object
	Message string
}

// Notes returns those for a node, its pool and its pods.
func Notes(inv *inventory.Inventory, n *inventory.Node) []Note {
	var notes []Note
	unusable := func(object decide.Object, problems []keys.Problem) {
		for _, problem := range problems {
			notes = append(notes, Note{Object: object, Message: problem.String()})
		}
	}
	ignored := func(object decide.Object, key string, value bool) {
		if is, ok := keys.Word(object.GetAnnotations()[key]); ok && is == value && !inv.Keys.HonorAutoscaler {
			notes = append(notes, Note{Object: object, Message: fmt.Sprintf(`%s: "%t" is ignored without --honor-cluster-autoscaler-annotations`, key, value)})
		}
	}
	if n.Pool != nil {
		unusable(decide.Object{Kind: "NodePool", Object: n.Pool.NodePool}, n.Pool.Keys.Problems)
	}
	claim := decide.Object{Kind: "NodeClaim", Object: n.Claim}
	unusable(claim, inv.Keys.Node(n.Claim.Annotations).Problems)
	if n.Node == nil {
		return notes
	}
	node := decide.Object{Kind: "Node", Object: n.Node}
	if n.DoNotDisrupt() && n.DisabledBy == "" {
		notes = append(notes, Note{Object: claim, Message: v1.DoNotDisruptAnnotationKey + " stops neither consolidation nor drift unless it is on the Node"})
	}
	unusable(node, inv.Keys.Node(n.Node.Annotations).Problems)
	ignored(node, apis.AutoscalerScaleDownDisabledAnnotationKey, true)
	for _, pod := range n.Pods {
		if len(pod.Annotations) > 0 {
			object := decide.Object{Kind: "Pod", Object: pod}
			asks := inv.Keys.Pod(pod)
			unusable(object, asks.Problems)
			if asks.SkipIgnored {
				notes = append(notes, Note{Object: object, Message: keys.SkipIgnoredMessage})
			}
			ignored(object, apis.AutoscalerSafeToEvictAnnotationKey, false)
			ignored(object, apis.AutoscalerDaemonSetPodAnnotationKey, true)
		}
	}
	return notes
}
