//go:build core_v1_14

package cloud

import "sigs.k8s.io/karpenter/pkg/cloudprovider"

// Launchable returns the offerings of which a node can be had now.
func Launchable(offerings cloudprovider.Offerings) cloudprovider.Offerings {
	return offerings.Available()
}

// Selecting this field beside Offerings is ambiguous once they have the method.
type sinceV115 struct{ Launchable bool }

var probe struct {
	cloudprovider.Offerings
	sinceV115
}

//line wrong adapter for Karpenter v1.15 or later; build with make provider, or without -tags=core_v1_14:1
var _ = probe.Launchable
