package view

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Patch keeps core from copying a NodeClaim's keys to the Node that joins. They count on either object, so a copy would
// still remove or replace the node after the user had taken the key off the NodeClaim.
func (c *Client) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
	node, isNode := object.(*corev1.Node)
	if isNode && injection.GetControllerName(ctx) == core.LifecycleName {
		if claim, err := nodeutils.NodeClaimForNode(ctx, c.Client, node); err == nil && !inventory.IsTrue(claim, v1.ConditionTypeRegistered) {
			for _, key := range []string{apis.DeprovisioningPriorityAnnotationKey, apis.RemoveAnnotationKey, apis.ReplaceAnnotationKey} {
				if node.Annotations[key] == claim.Annotations[key] {
					delete(node.Annotations, key)
				}
			}
		}
	}
	return c.Client.Patch(ctx, object, patch, opts...)
}
