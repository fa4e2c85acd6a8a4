package due

import (
	"context"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

// Provider returns a cloud provider to which a node that is due has drifted. Core would clear a Drifted condition
// that it had not set itself.
func Provider(cloudProvider cloudprovider.CloudProvider, source fetch.Source) cloudprovider.CloudProvider {
	return provider{CloudProvider: cloudProvider, source: source}
}

type provider struct {
	cloudprovider.CloudProvider
	source fetch.Source
}

// IsDrifted asks the cloud first, since real drift may start past pods that age and requests may not.
func (p provider) IsDrifted(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	reason, cloudErr := p.CloudProvider.IsDrifted(ctx, claim)
	really, marked := inventory.DriftOf(claim)
	if reason != "" || cloudErr != nil && (really || cloudprovider.IsNodeClaimNotFoundError(cloudErr)) {
		return reason, cloudErr
	}
	asked, err := p.source.Replacement(ctx, claim)
	switch {
	case err != nil:
		return "", err
	case asked.Due == marked:
		return cloudprovider.DriftReason(marked), cloudErr
	default:
		// A request, and its taking back, need not wait for the cloud to answer again. The write brings another try.
		return cloudprovider.DriftReason(asked.Due), nil
	}
}
