// Package cloud is the part of the adapter that is about cloud providers. It stands apart so that the companion can use it
// without linking core's controllers.
//
// Each of its other files ends with a line that compiles only on the cores that the file is for. A line directive makes
// the compiler's message for it say what to do.
package cloud

import (
	"context"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

// DriftCheck says why a NodeClaim has drifted in the cloud, or "" if it has not.
type DriftCheck func(context.Context, *v1.NodeClaim) (cloudprovider.DriftReason, error)

// WithDriftCheck returns the provider with another answer about drift.
func WithDriftCheck(provider cloudprovider.CloudProvider, check DriftCheck) cloudprovider.CloudProvider {
	return checked{CloudProvider: provider, check: check}
}

type checked struct {
	cloudprovider.CloudProvider
	check DriftCheck
}
