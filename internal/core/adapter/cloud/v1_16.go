//go:build core_v1_16

package cloud

import (
	"context"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

// DriftCheckOf returns the provider's own.
func DriftCheckOf(provider cloudprovider.CloudProvider) DriftCheck {
	return func(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
		status, err := provider.GetDriftStatus(ctx, claim)
		if err == nil {
			err = status.Validate()
		}
		if err != nil || !status.Drifted() {
			return "", err
		}
		return status.Reason, nil
	}
}

func (c checked) GetDriftStatus(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftStatus, error) {
	reason, err := c.check(ctx, claim)
	if reason == "" {
		return cloudprovider.NotDrifted, err
	}
	return cloudprovider.DriftStatus{Action: cloudprovider.ReplaceNode, Reason: reason}, err
}

// Price returns what core takes a NodeClaim to cost an hour, or 0 if that is unknown.
func Price(ctx context.Context, claim *v1.NodeClaim, instanceType *cloudprovider.InstanceType) float64 {
	price, _ := cloudprovider.PriceNodeClaim(ctx, claim, instanceType)
	return price
}

//line wrong adapter for Karpenter before v1.16; build with make provider, or without -tags=core_v1_16:1
var _ = cloudprovider.CloudProvider.GetDriftStatus
