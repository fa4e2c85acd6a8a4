package view

import (
	"context"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

type passingKey struct{}

// PassingPDBs shows as open, under the returned context, every PodDisruptionBudget that a replacement might start past.
// That holds for all pools, so it only widens core's candidates. The decision says which of them may start.
func PassingPDBs(ctx context.Context) context.Context {
	return context.WithValue(ctx, passingKey{}, true)
}

func (c *Client) translatePDB(ctx context.Context, pdb *policyv1.PodDisruptionBudget) {
	if roleOf(ctx) != Scheduling {
		return
	}
	opensOnDrain := c.keys.PDB(pdb).OpensOnDrain
	if opensOnDrain {
		// Core plans no room for a pod under maxUnavailable: 0, and would remove its replacement as empty.
		pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable = nil, nil
	}
	if ctx.Value(passingKey{}) != nil && (opensOnDrain || inventory.CanOpen(pdb)) {
		pdb.Status.DisruptionsAllowed = max(1, pdb.Status.DisruptionsAllowed)
	}
}
