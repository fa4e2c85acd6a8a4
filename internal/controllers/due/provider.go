package due

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/adapter/cloud"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

// Provider returns a cloud provider to which a node that is due has drifted. Core would clear a Drifted condition
// that it had not set itself.
func Provider(cloudProvider cloudprovider.CloudProvider, source fetch.Source) cloudprovider.CloudProvider {
	return cloud.WithDriftCheck(cloudProvider, provider{inCloud: cloud.DriftCheckOf(cloudProvider), source: source}.drift)
}

type provider struct {
	inCloud cloud.DriftCheck
	source  fetch.Source
}

// drift asks the cloud first, since real drift may start past pods that age and requests may not.
func (p provider) drift(ctx context.Context, claim *v1.NodeClaim) (cloudprovider.DriftReason, error) {
	reason, cloudErr := p.inCloud(ctx, claim)
	really, marked := inventory.DriftOf(claim)
	if reason != "" || cloudErr != nil && (really || cloudprovider.IsNodeClaimNotFoundError(cloudErr)) {
		return reason, cloudErr
	}
	if p.lostHash(ctx, claim) {
		return core.TemplateDrifted, nil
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

// lostHash reports whether core has found no drift only because a tool had wiped its hash off the NodePool. The mark
// would otherwise be gone for a moment, in which a closed node reopens and loses its deadline.
func (p provider) lostHash(ctx context.Context, claim *v1.NodeClaim) bool {
	drifted, pool := inventory.Condition(claim, v1.ConditionTypeDrifted), &v1.NodePool{}
	if !drifted.IsTrue() || drifted.Reason != core.TemplateDrifted ||
		p.source.Cache.Get(ctx, client.ObjectKey{Name: claim.Labels[v1.NodePoolLabelKey]}, pool) != nil {
		return false
	}
	hash, hashed := claim.Annotations[v1.NodePoolHashAnnotationKey]
	return hashed && claim.Annotations[v1.NodePoolHashVersionAnnotationKey] == v1.NodePoolHashVersion && hash != pool.Hash()
}
