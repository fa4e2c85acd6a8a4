// Package fence decides each step of removing named nodes from a static pool of stock Karpenter, which would replace a
// node that is deleted first, and choose for itself if replicas are lowered first. A fence bars the pool's launches and
// disruptions while the nodes are deleted, and is lifted in the write that lowers replicas. See designs/fence.md.
package fence

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// SettleTime is how long core gets to count a deletion after it has begun to act on it.
const SettleTime = 10 * time.Second

// Plan returns the fence for removing these nodes, without the pool's limits, or says why there can be none.
func Plan(pool *inventory.Pool, nodes []*inventory.Node) (*marks.Fence, error) {
	if err := Unrecorded(pool.NodePool); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool { return !n.Deleting && (n.Committed || n.Named || n.TakenBack) }) {
		return nil, fmt.Errorf("NodePool %s has a removal that the extension did not finish; first run kubectl scaledown cleanup", pool.Name)
	}
	if err := obstacle(pool, nodes); err != nil {
		return nil, err
	}
	return &marks.Fence{
		Replicas: *pool.Spec.Replicas, Counted: lo.FromPtr(pool.Status.Nodes) == *pool.Spec.Replicas,
		Nodes: lo.Map(nodes, func(n *inventory.Node, _ int) marks.FencedNode {
			return marks.FencedNode{UID: n.Claim.UID, NodeClaim: n.Claim.Name, Node: lo.FromPtr(n.Node).Name}
		}),
	}, nil
}

// obstacle says what makes it unsafe to delete the nodes now, if anything.
func obstacle(pool *inventory.Pool, nodes []*inventory.Node) error {
	for _, n := range pool.Nodes {
		switch {
		case n.Deleting:
		case n.Disrupting:
			return fmt.Errorf("node %s of NodePool %s is being replaced; wait for that", n.Name(), pool.Name)
		case !n.Launched:
			return fmt.Errorf("NodeClaim %s of NodePool %s has not launched; wait for it", n.Claim.Name, pool.Name)
		}
	}
	for _, n := range nodes {
		switch jobs := Jobs(n); {
		case n.Protected():
			return fmt.Errorf("node %s is protected; see kubectl scaledown why %[1]s", n.Name())
		case len(jobs) > 0:
			return fmt.Errorf("node %s runs the on-completion pod %s/%s%s, and a removal on stock Karpenter cannot wait; cordon the node, and let the pod end first",
				n.Name(), jobs[0].Namespace, jobs[0].Name, words.More(len(jobs)-1))
		}
	}
	return nil
}

// Jobs returns the running on-completion pods, for which a fence cannot wait. The companion's stamp is enough to tell one.
func Jobs(n *inventory.Node) []*corev1.Pod { return lo.Union(n.Completing, n.Stamped) }

// Unrecorded says what to do about a fence that has lost its record, and is nil for any other pool.
func Unrecorded(pool *v1.NodePool) error {
	if lo.HasKey(pool.Annotations, marks.FenceAnnotationKey) || !barsDisruptions(pool) {
		return nil
	}
	return fmt.Errorf("NodePool %s has the budget nodes: %q of an earlier fence; take it out, and check limits.nodes", pool.Name, marks.FenceBudget)
}

func isFenceBudget(budget v1.Budget) bool { return budget.Nodes == marks.FenceBudget }

func barsDisruptions(pool *v1.NodePool) bool {
	return slices.ContainsFunc(pool.Spec.Disruption.Budgets, isFenceBudget)
}

func barsLaunches(pool *v1.NodePool) bool {
	limit, limited := pool.Spec.Limits[resources.Node]
	return limited && limit.IsZero()
}

// Recorded reports whether the pool has the record of this very fence.
func Recorded(pool *v1.NodePool, f *marks.Fence) bool {
	stored, _ := marks.FenceOf(pool)
	return stored != nil && stored.Replicas == f.Replicas && slices.Equal(stored.Nodes, f.Nodes)
}

// Breach is nil until another writer, such as a GitOps tool, has undone any part of the fence.
func Breach(pool *v1.NodePool, f *marks.Fence) error {
	switch {
	case !Recorded(pool, f):
		return fmt.Errorf("something else has taken the fence's record off NodePool %s", pool.Name)
	case lo.FromPtr(pool.Spec.Replicas) != f.Replicas || !barsLaunches(pool) || !barsDisruptions(pool):
		return fmt.Errorf("something else has changed the replicas, limits or budgets of NodePool %s", pool.Name)
	}
	return nil
}

// Acknowledged reports whether core has read the pool's present spec.
func Acknowledged(pool *v1.NodePool) bool {
	return slices.ContainsFunc(pool.Status.Conditions, func(c status.Condition) bool {
		return c.Type == v1.ConditionTypeValidationSucceeded && c.ObservedGeneration == pool.Generation
	})
}

// Named returns the fence's nodes that still exist.
func Named(pool *inventory.Pool, f *marks.Fence) []*inventory.Node {
	named := lo.Keyify(f.UIDs())
	return lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return lo.HasKey(named, n.Claim.UID) })
}

// Undeleted returns those that have yet to be deleted.
func Undeleted(pool *inventory.Pool, f *marks.Fence) []*inventory.Node {
	return lo.Reject(Named(pool, f), func(n *inventory.Node, _ int) bool { return n.Deleting })
}

// Tainted reports whether the node has the fence's taint.
func Tainted(n *inventory.Node) bool {
	return n.Node != nil && slices.ContainsFunc(n.Node.Spec.Taints, IsTaint)
}

// IsTaint reports whether the taint is a fence's.
func IsTaint(taint corev1.Taint) bool { return taint.Key == marks.FenceTaint.Key }

// TakesPods reports whether the node needs that taint. A user's cordon does as well.
func TakesPods(n *inventory.Node) bool { return n.Node != nil && !n.Cordoned && !Tainted(n) }

// WithArrivals returns the pods by node, with each that is still being bound on the node that the scheduler has chosen.
func WithArrivals(pods map[string][]*corev1.Pod) map[string][]*corev1.Pod {
	pods = maps.Clone(pods)
	for _, pod := range pods[""] {
		if node := pod.Status.NominatedNodeName; node != "" {
			pods[node] = append(slices.Clip(pods[node]), pod)
		}
	}
	return pods
}

// ToDelete returns the undeleted nodes, or says why they must stay. Much can have changed since the fence was raised.
func ToDelete(pool *inventory.Pool, f *marks.Fence) ([]*inventory.Node, error) {
	nodes := Undeleted(pool, f)
	if len(nodes) == 0 {
		return nil, nil
	}
	if err := cmp.Or(Breach(pool.NodePool, f), obstacle(pool, nodes)); err != nil {
		return nil, err
	}
	if n, found := lo.Find(nodes, TakesPods); found {
		return nil, fmt.Errorf("node %s still takes new pods, so a job could land on it as it is deleted", n.Name())
	}
	if int64(len(pool.Active)-len(nodes)) > f.Target() {
		return nil, fmt.Errorf("NodePool %s has gained a node; let it settle", pool.Name)
	}
	return nodes, nil
}

// Readiness says whether a fence may be lifted.
type Readiness int

const (
	// Unseen means that core may still count a deleted node, and would remove another for it.
	Unseen Readiness = iota
	// Noticed means that core is acting on each deletion. After SettleTime of that, it counts as Seen.
	Noticed
	// Seen means that lifting the fence removes no node.
	Seen
)

// End returns the replicas to set as the fence is lifted: lower by those of its nodes that have been deleted, but never
// below the nodes that stay. Where another writer has changed replicas or let core launch, they remain as they are.
func End(pool *inventory.Pool, f *marks.Fence) (int64, Readiness) {
	current := *pool.Spec.Replicas
	replicas := max(f.Target()+int64(len(Undeleted(pool, f))), int64(len(pool.Active)))
	if current != f.Replicas || !barsLaunches(pool.NodePool) || replicas >= current {
		return current, Seen
	}
	if f.Counted && pool.Status.Nodes != nil && *pool.Status.Nodes <= replicas {
		return replicas, Seen
	}
	// Core stops counting while any pool has a NodeClaim that has not launched, but goes on draining.
	if lo.EveryBy(pool.Nodes, func(n *inventory.Node) bool { return !n.Deleting || terminating(n) }) {
		return replicas, Noticed
	}
	return replicas, Unseen
}

func terminating(n *inventory.Node) bool {
	return inventory.IsTrue(n.Claim, v1.ConditionTypeInstanceTerminating) || n.Node != nil && !n.Node.DeletionTimestamp.IsZero() &&
		slices.ContainsFunc(n.Node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == v1.DisruptedTaintKey })
}
