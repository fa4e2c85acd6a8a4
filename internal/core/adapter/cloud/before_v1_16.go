//go:build !core_v1_16

package cloud

import (
	"context"
	"math"

	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

// DriftCheckOf returns the provider's own.
func DriftCheckOf(provider cloudprovider.CloudProvider) DriftCheck { return provider.IsDrifted }

func (c checked) IsDrifted(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	return c.check(ctx, claim)
}

// Price returns what core takes a NodeClaim to cost an hour, or 0 if that is unknown.
func Price(_ context.Context, claim *v1.NodeClaim, instanceType *cloudprovider.InstanceType) float64 {
	if instanceType == nil {
		return 0
	}
	if price, known := instanceType.OfferingPrice(claim.Labels[corev1.LabelTopologyZone], claim.Labels[v1.CapacityTypeLabelKey]); known && !math.IsNaN(price) {
		return price
	}
	return 0
}

//line wrong adapter for Karpenter v1.16 or later; build with make provider, or for v1.16 with -tags=core_v1_16:1
var _ = cloudprovider.CloudProvider.IsDrifted
