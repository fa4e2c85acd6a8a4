package fencing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// This file is about a fence that another command has raised, which may have been interrupted.

// Names returns the names by which remove finishes the fence.
func Names(f *marks.Fence) []string {
	return lo.Map(f.Nodes, func(n marks.FencedNode, _ int) string { return cmp.Or(n.Node, n.NodeClaim) })
}

func advice(pool string, f *marks.Fence) string {
	return fmt.Sprintf("NodePool %s launches and replaces no node until its fence is lifted: finish with kubectl scaledown remove --stock %s, "+
		"or keep what is not yet deleted with kubectl scaledown cleanup", pool, strings.Join(Names(f), " "))
}

// AdviceOn says what to do about the pool's fence, or returns "" if it has none.
func AdviceOn(pool *v1.NodePool) string {
	switch f, err := marks.FenceOf(pool); {
	case err != nil:
		return fmt.Sprintf("NodePool %s has a fence whose record cannot be used (%v); put its limits.nodes back, and take away the budget nodes: %q and the annotation",
			pool.Name, err, marks.FenceBudget)
	case f != nil:
		return advice(pool.Name, f)
	}
	return ""
}

// Warning is AdviceOn as a sentence, and also covers a fence that has lost its record.
func Warning(pool *v1.NodePool) (string, bool) {
	if err := fence.Unrecorded(pool); err != nil {
		return err.Error() + ".", true
	}
	advice := AdviceOn(pool)
	return advice + ".", advice != ""
}

// Warnings returns the Warning of one pool, or those of all for "". A pool may have a fence and no node left.
func Warnings(s *cluster.Snapshot, only string) []string {
	return slices.Sorted(slices.Values(lo.FilterMap(s.Pools(), func(pool *inventory.Pool, _ int) (string, bool) {
		warning, fenced := Warning(pool.NodePool)
		left := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return fence.Tainted(n) })
		if !fenced && len(left) > 0 {
			warning, fenced = fmt.Sprintf("An earlier fence still keeps new pods off some nodes; run kubectl taint node %s %s-.",
				strings.Join(print.NamesOf(left), " "), marks.FenceTaint.Key), true
		}
		return warning, fenced && (only == "" || only == pool.Name)
	})))
}
