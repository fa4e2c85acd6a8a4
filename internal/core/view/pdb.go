package view

import (
	"context"

	policyv1 "k8s.io/api/policy/v1"
)

// PDBSight is how a reader that schedules sees PodDisruptionBudgets. What a sight opens is open for all pools, so it only
// widens core's candidates. The decision says which of them may start.
type PDBSight int

const (
	// UsualPDBs exempts the pods that may surge from the budgets that a successor would open.
	UsualPDBs PDBSight = iota
	// PassingBusyPDBs also shows every budget as open, since a replacement might start past it.
	PassingBusyPDBs
	// WithoutSurges is for repair, which waits for no successor, and for which the decision has no say.
	WithoutSurges
)

type sightKey struct{}

// Seeing sets the sight for reads under the returned context.
func Seeing(ctx context.Context, sight PDBSight) context.Context {
	return context.WithValue(ctx, sightKey{}, sight)
}

func sightOf(ctx context.Context) PDBSight {
	sight, _ := ctx.Value(sightKey{}).(PDBSight)
	return sight
}

func (c *Client) translatePDB(ctx context.Context, pdb *policyv1.PodDisruptionBudget) {
	if roleOf(ctx) != Scheduling {
		return
	}
	if c.keys.Surge && sightOf(ctx) != WithoutSurges {
		exemptSurges(pdb)
	}
	opensOnDrain := c.keys.PDB(pdb).OpensOnDrain
	if opensOnDrain {
		// Core plans no room for a pod under maxUnavailable: 0, and would remove its replacement as empty.
		pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable = nil, nil
	}
	if sightOf(ctx) == PassingBusyPDBs {
		pdb.Status.DisruptionsAllowed = max(1, pdb.Status.DisruptionsAllowed)
	}
}
