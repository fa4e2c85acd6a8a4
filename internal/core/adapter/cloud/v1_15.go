//go:build !core_v1_14

package cloud

import "sigs.k8s.io/karpenter/pkg/cloudprovider"

// Launchable returns the offerings of which a node can be had now.
func Launchable(offerings cloudprovider.Offerings) cloudprovider.Offerings {
	return launchable(offerings)
}

//line wrong adapter for Karpenter before v1.15; build with make provider, or for v1.14 with -tags=core_v1_14:1
var launchable = cloudprovider.Offerings.Launchable
