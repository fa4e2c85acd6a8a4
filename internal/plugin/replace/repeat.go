package replace

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// lateLaunch is how long after a node has gone Karpenter may still launch one for it, where it launched none first.
const lateLaunch = time.Minute

// readHistory returns no records where their CRD is missing, since no request can then have been carried out.
func readHistory(ctx context.Context, kube cluster.Client) ([]*v1alpha1.NodeRemoval, error) {
	history, err := kube.Removals(ctx)
	if apierrors.IsForbidden(err) {
		return nil, exit.Refuse("a selector needs the right to list noderemovals, to tell which nodes an earlier request has brought; " +
			"nothing was changed; name the nodes instead")
	}
	return history, client.IgnoreNotFound(err)
}

// replacementsAmong returns the nodes that have no request of their own, and have come in the place of one that had.
func replacementsAmong(nodes []*inventory.Node, history []*v1alpha1.NodeRemoval) []*inventory.Node {
	named, unnamed := launchedFor(history)
	requested, others := lo.FilterReject(nodes, func(n *inventory.Node, _ int) bool { return hasRequest(n) })
	// The record of a request that is still open may not have been written yet.
	openSince := map[*inventory.Pool]time.Time{}
	for _, n := range requested {
		if since, known := openSince[n.Pool]; n.Due == inventory.DueByRequest && (!known || n.DriftedAt.Before(since)) {
			openSince[n.Pool] = n.DriftedAt
		}
	}
	return lo.Filter(others, func(n *inventory.Node, _ int) bool {
		born := n.Claim.CreationTimestamp.Time
		since, open := openSince[n.Pool]
		return !n.Leaving() && (named.Has(n.Claim.Name) || open && born.After(since) ||
			slices.ContainsFunc(unnamed[n.Pool.Name], func(record *v1alpha1.NodeRemoval) bool { return spans(record, born) }))
	})
}

// launchedFor returns the NodeClaims that the records name as launched for a request, or for such a NodeClaim in its turn.
// It also returns, by pool, those of the records that name none.
func launchedFor(history []*v1alpha1.NodeRemoval) (named sets.Set[string], unnamed map[string][]*v1alpha1.NodeRemoval) {
	named, unnamed = sets.New[string](), map[string][]*v1alpha1.NodeRemoval{}
	for _, record := range slices.SortedFunc(slices.Values(history), func(a, b *v1alpha1.NodeRemoval) int {
		return a.Status.StartedAt.Compare(b.Status.StartedAt.Time)
	}) {
		cause := decide.Cause(record.Spec.Cause)
		// A node that was requested and had also drifted goes as drifted.
		asked := cause == decide.CauseRequested || cause == decide.CauseDrifted && record.Spec.RequestedBy != ""
		if asked || slices.ContainsFunc(record.Spec.Nodes, func(node v1alpha1.Node) bool { return named.Has(node.NodeClaim) }) {
			named.Insert(record.Status.Replacements...)
		}
		if asked && len(record.Status.Replacements) == 0 && record.Status.Phase != v1alpha1.PhaseGivenUp {
			unnamed[record.Spec.NodePool] = append(unnamed[record.Spec.NodePool], record)
		}
	}
	return named, unnamed
}

// spans reports whether a node that was created then may stand in for the record's.
func spans(record *v1alpha1.NodeRemoval, born time.Time) bool {
	finished := record.Status.FinishedAt
	return born.After(record.Status.StartedAt.Time) && (finished == nil || born.Before(finished.Add(lateLaunch)))
}
