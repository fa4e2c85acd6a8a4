package replace

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// choice is the nodes that the command line of replace stands for. Each has a pool.
type choice struct {
	nodes    []*inventory.Node
	notFound []string
	warnings []string
}

func chooseNamed(s *cluster.Snapshot, names []string, ignoreNotFound bool) (choice, error) {
	nodes, missing, err := s.Resolve(names)
	if err == nil && len(missing) > 0 && !ignoreNotFound {
		err = cluster.NoSuchNodes(missing)
	}
	return choice{nodes: nodes, notFound: missing}, err
}

// chooseSelected leaves out the nodes that earlier requests have brought, so that a repeat does not start a second round.
func chooseSelected(s *cluster.Snapshot, q cluster.Selection, confirmed sets.Set[types.UID], history []*v1alpha1.NodeRemoval) (choice, error) {
	if q.NodePool != "" {
		if _, _, err := s.Pool(q.NodePool); err != nil {
			return choice{}, err
		}
	}
	var c choice
	var starting, late []string
	foreign := lo.FilterMap(s.Unmanaged, func(node *corev1.Node, _ int) (string, bool) { return node.Name, q.Selects(node.Labels) })
	for _, n := range s.Nodes() {
		switch {
		case !q.Selects(cluster.LabelsOf(n)):
		case n.Pool == nil || !inventory.BelongsTo(n.Claim, n.Pool.NodePool):
			foreign = append(foreign, n.Name())
		case !n.Initialized && !n.Leaving():
			starting = append(starting, n.Name())
		case confirmed != nil && !confirmed.Has(n.Claim.UID):
			late = append(late, n.Name())
		default:
			c.nodes = append(c.nodes, n)
		}
	}
	if len(c.nodes)+len(starting)+len(late) == 0 {
		return choice{}, exit.With(exit.NotFound, "no node of a NodePool matches; kubectl get nodeclaims --show-labels lists them")
	}
	warn := func(format string, names []string) {
		if len(names) > 0 {
			c.warnings = append(c.warnings, fmt.Sprintf(format, print.Some(slices.Sorted(slices.Values(names)))))
		}
	}
	warn("Left out, because no NodePool manages them: %s.", foreign)
	warn("Left out, because they are still starting: %s.", starting)
	warn("Left out, because they have come to match only since the command began: %s.", late)
	if renewed := replacementsAmong(c.nodes, history); len(renewed) > 0 {
		c.nodes = lo.Without(c.nodes, renewed...)
		warn("Left out, because they have come since an earlier request and count as its replacements: %s. "+
			"To replace them again, name them: kubectl scaledown replace $(kubectl get nodeclaims -o name -l SELECTOR).", print.NamesOf(renewed))
	}
	return c, nil
}
