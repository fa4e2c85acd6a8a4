//go:build core_v1_16

package provider

import (
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/pkg/controllers"
)

// prepare tells core of KWOK's capacity types and prices, which it must know before it reads its flags.
func prepare() ([]controllerOption, error) {
	cloudprovider.SetNodeClaimPriceProvider(kwok.NodeClaimPriceProvider{})
	return []controllerOption{controllers.WithVPAPrediction()}, cloudprovider.SetCapacityTypeClassResolver(kwok.CapacityTypes)
}
