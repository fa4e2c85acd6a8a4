package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// This file is about a fence that another command has raised, which may have been interrupted.

func fencedNames(f *marks.Fence) []string {
	return lo.Map(f.Nodes, func(n marks.FencedNode, _ int) string { return cmp.Or(n.Node, n.NodeClaim) })
}

func fenceAdvice(pool string, f *marks.Fence) string {
	return fmt.Sprintf("NodePool %s launches and replaces no node until its fence is lifted: finish with kubectl scaledown remove --stock %s, "+
		"or keep what is not yet deleted with kubectl scaledown cleanup", pool, strings.Join(fencedNames(f), " "))
}

// fenceOn says what to do about the pool's fence, or returns "" if it has none.
func fenceOn(pool *v1.NodePool) string {
	switch f, err := marks.FenceOf(pool); {
	case err != nil:
		return fmt.Sprintf("NodePool %s has a fence whose record cannot be used (%v); put its limits.nodes back, and take away the budget nodes: %q and the annotation",
			pool.Name, err, marks.FenceBudget)
	case f != nil:
		return fenceAdvice(pool.Name, f)
	}
	return ""
}

// fenceWarning also covers a fence that has lost its record.
func fenceWarning(pool *v1.NodePool) (string, bool) {
	if err := fence.Unrecorded(pool); err != nil {
		return err.Error() + ".", true
	}
	advice := fenceOn(pool)
	return advice + ".", advice != ""
}

// fenceWarnings covers one pool, or all for "". A pool may have a fence and no node left.
func (s *snapshot) fenceWarnings(only string) []string {
	return slices.Sorted(slices.Values(lo.FilterMap(s.pools(), func(pool *inventory.Pool, _ int) (string, bool) {
		warning, fenced := fenceWarning(pool.NodePool)
		return warning, fenced && (only == "" || only == pool.Name)
	})))
}

// resumption returns the request of the fence that is for exactly these nodes, or nil.
func (s *snapshot) resumption(names []string) *request {
	for _, pool := range s.pools() {
		f, _ := marks.FenceOf(pool)
		if f == nil || !pool.Static() || !namesExactly(names, f) {
			continue
		}
		r := &request{nodePool: pool.NodePool, fence: f, resumed: true, outcome: newOutcome(s.now)}
		r.begin(fence.Named(pool, f))
		r.outcome.Replicas = change[int64]{f.Replicas, f.Target()}
		r.outcome.Remove = lo.Map(r.fresh, func(n *inventory.Node, _ int) removal { return removalOf(n, "named in the fence", false) })
		return r
	}
	return nil
}

func namesExactly(names []string, f *marks.Fence) bool {
	named := lo.Uniq(lo.Map(names, func(name string, _ int) int {
		t := targetOf(name)
		return slices.IndexFunc(f.Nodes, func(n marks.FencedNode) bool {
			return t.mayBeNode && n.Node == t.name || t.mayBeClaim && n.NodeClaim == t.name
		})
	}))
	return len(named) == len(f.Nodes) && !slices.Contains(named, -1)
}

// fenceWayOut is for an operator who came to cleanup only to end a fence, and was refused.
func fenceWayOut(pools []*v1.NodePool) string {
	for _, pool := range pools {
		if f, _ := marks.FenceOf(pool); f != nil {
			return fmt.Sprintf("; to lift the fence of NodePool %s without that, finish with kubectl scaledown remove --stock %s", pool.Name, strings.Join(fencedNames(f), " "))
		}
	}
	return ""
}

// endFences is cleanup's part: it lifts each fence, and deletes no node.
func (c cluster) endFences(ctx context.Context, pools []*v1.NodePool, patience time.Duration, result *sweep) error {
	for _, pool := range pools {
		f, _ := marks.FenceOf(pool)
		if warning, fenced := fenceWarning(pool); fenced && f == nil {
			result.Warnings = append(result.Warnings, warning)
		}
		if f == nil || pool.Spec.Replicas == nil {
			continue
		}
		result.add(cleaned{reference: referenceTo("NodePool", pool), Removed: []trace{{annotationTrace, marks.FenceAnnotationKey}}})
		if result.DryRun {
			continue
		}
		ended, err := fenced{cluster: c, Fence: f, pool: pool.Name, patience: patience}.end(ctx)
		if err != nil {
			return err
		}
		warning := fmt.Sprintf("The fence of NodePool %s is lifted, and its replicas is %d.", pool.Name, *ended.Spec.Replicas)
		if left := fence.Undeleted(ended, f); len(left) > 0 {
			warning += fmt.Sprintf(" It keeps %s.", some(namesOf(left)))
		}
		result.Warnings = append(result.Warnings, warning)
	}
	return nil
}
