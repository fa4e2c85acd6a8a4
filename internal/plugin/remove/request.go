package remove

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// Request is what remove would do on one snapshot.
type Request struct {
	// NodePool is as it was read. It is nil where none of the nodes exists.
	NodePool *v1.NodePool
	stock    bool
	// fresh are the nodes to lower replicas for. The others are requested or being deleted already.
	fresh, underway []*inventory.Node
	Outcome         *outcome
	// fence is set for a removal that needs no extension. It stands already if the request is resumed.
	fence   *marks.Fence
	resumed bool
}

// changes is false for a request that has been carried out already.
func (r *Request) changes() bool { return len(r.fresh) > 0 || r.resumed }

// Begin sorts the named nodes, and leaves the outcome of a request that changes nothing.
func (r *Request) Begin(nodes []*inventory.Node) {
	r.underway, r.fresh = lo.FilterReject(nodes, func(n *inventory.Node, _ int) bool { return n.Deleting || n.Committed || n.Named || n.TakenBack })
	r.Outcome.NodePool, r.Outcome.Replicas = r.NodePool.Name, plan.Change[int64]{Before: *r.NodePool.Spec.Replicas, After: *r.NodePool.Spec.Replicas}
	r.Outcome.Underway = lo.Map(r.underway, func(n *inventory.Node, _ int) print.Machine { return print.MachineOf(n) })
}

func isRequested(n *inventory.Node, _ int) bool { return n.Named }

// requestFor refuses unless exactly the named nodes would go, and none be launched.
func requestFor(s *cluster.Snapshot, names []string, ignoreNotFound, byFence bool) (*Request, error) {
	if r := resumption(s, names); r != nil && byFence {
		return r, nil
	}
	nodes, missing, err := s.Resolve(names)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 && !ignoreNotFound {
		return nil, cluster.NoSuchNodes(missing)
	}
	r := &Request{Outcome: NewOutcome(s.Now)}
	r.Outcome.NotFound = missing
	if len(nodes) == 0 {
		return r, nil
	}
	p, pool, err := onePool(s, nodes)
	if err != nil {
		return nil, err
	}
	if advice := fencing.AdviceOn(pool.NodePool); advice != "" {
		return nil, exit.Refuse("%s", advice)
	}
	r.NodePool, r.stock = pool.NodePool, p.Stock
	r.Begin(nodes)

	// Before the nodes are marked as requested, and also where a stopped extension has only been asked for them.
	var unfenceable error
	if byFence {
		r.fence, unfenceable = fence.Plan(pool, r.fresh)
	}
	// An earlier request stands only while replicas leaves room for it.
	takenBack := lo.CountBy(pool.Active, func(n *inventory.Node) bool { return n.TakenBack })
	if len(r.fresh) == 0 && takenBack == 0 && (!byFence || pool.NamedForRemoval == 0) {
		return r, nil
	}
	if err := CheckPool(pool, len(pool.Active)-pool.NamedForRemoval-takenBack); err != nil {
		return nil, err
	}
	for _, n := range r.fresh {
		n.Named = true
	}
	for _, n := range r.fresh {
		if err := checkNode(n, p.Cap); err != nil {
			return nil, err
		}
	}
	if unfenceable != nil {
		return nil, exit.Refuse("%v", unfenceable)
	}
	return r, foresee(s, r, p, pool)
}

// foresee fills in what the request would do.
func foresee(s *cluster.Snapshot, r *Request, p cluster.Provider, pool *inventory.Pool) error {
	f := plan.ForecastOf(s, p, pool, *pool.Spec.Replicas-int64(len(r.fresh)))
	fresh := lo.SliceToMap(r.fresh, func(n *inventory.Node) (print.Machine, bool) { return print.MachineOf(n), true })
	r.Outcome.Remove = lo.Filter(f.Remove, func(removed plan.Removal, _ int) bool { return fresh[removed.Machine] })
	// The controller's own plan has the last word, whatever the checks above have missed.
	if len(r.Outcome.Remove) != len(r.fresh) {
		return exit.Refuse("NodePool %s would not give up exactly these nodes; see kubectl scaledown why --nodepool=%[1]s", pool.Name)
	}
	f.Warnings = append(f.Warnings, gitOpsWarnings(r, f.Replicas.After)...)
	r.Outcome.Replicas, r.Outcome.Warnings = f.Replicas, f.Warnings
	return nil
}

func onePool(s *cluster.Snapshot, nodes []*inventory.Node) (cluster.Provider, *inventory.Pool, error) {
	names := lo.Uniq(lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Pool.Name }))
	switch {
	case len(names) > 1:
		return cluster.Provider{}, nil, exit.Refuse("the nodes belong to NodePools %s; run the command once for each", print.Some(names))
	case !nodes[0].Pool.Static():
		return cluster.Provider{}, nil, exit.Refuse("NodePool %s is dynamic and has no replicas to lower; use kubectl delete nodeclaim %s, and Karpenter launches what its pods still need",
			names[0], nodes[0].Claim.Name)
	}
	return s.Pool(names[0])
}

func CheckPool(pool *inventory.Pool, staying int) error {
	switch {
	case !pool.DeletionTimestamp.IsZero():
		return exit.Refuse("NodePool %s is being deleted, and all its nodes go with it", pool.Name)
	case pool.Keys.GroupsUnknown:
		return exit.Refuse("the groups of NodePool %s cannot be told until it is corrected: %s", pool.Name,
			strings.Join(lo.Map(pool.Keys.Problems, func(p keys.Problem, _ int) string { return p.String() }), "; "))
	case int64(staying) != *pool.Spec.Replicas:
		return exit.Refuse("NodePool %s has %s to keep but replicas is %d, so another node might go or be launched; let it settle, or first run kubectl scale nodepool %[1]s --replicas=%[4]d",
			pool.Name, words.Count(staying, "node"), *pool.Spec.Replicas, staying)
	}
	return nil
}

// checkNode expects every node of the request to be marked as requested.
func checkNode(n *inventory.Node, limit int) error {
	switch {
	case n.Disrupting:
		return exit.Refuse("Karpenter is already replacing node %s; wait for that, and then remove its replacement", n.Name())
	case n.DoNotDisrupt():
		return exit.Refuse("node %s is protected; first remove its annotation %s", n.Name(), lo.CoalesceOrEmpty(n.DisabledBy, v1.DoNotDisruptAnnotationKey))
	case n.Protected():
		first := n.Protections[0]
		return exit.Refuse("node %s is protected by %s on pod %s/%s%s; wait for the pod, or remove its annotation",
			n.Name(), first.Key, first.Pod.Namespace, first.Pod.Name, words.More(len(n.Protections)-1))
	case slices.ContainsFunc(n.GroupMembers(), func(fellow *inventory.Node) bool { return !fellow.Named }):
		return exit.Refuse("node %s is part of group %s, which goes only as a whole; also name %s",
			n.Name(), n.Group.Name, strings.Join(print.NamesOf(lo.Reject(n.GroupMembers(), isRequested)), " "))
	case n.Pool.ExceedsCap(len(n.GroupMembers())):
		return exit.Refuse("group %s has %d nodes; raise --max-scale-down-parallelism, %d, to at least that", n.Group.Name, len(n.GroupMembers()), limit)
	}
	return nil
}

// keepTo refuses a request that no longer ends at the plan's replicas, and otherwise gives it the plan's reasons.
func (r *Request) keepTo(chosenPlan *plan.Forecast) error {
	if r.Outcome.Replicas.After != chosenPlan.Replicas.After {
		return exit.Refuse("NodePool %s has changed since it was planned; nothing was changed, run the command again", chosenPlan.NodePool)
	}
	why := lo.SliceToMap(chosenPlan.Remove, func(chosen plan.Removal) (string, string) { return chosen.NodeClaim, chosen.Why })
	for i := range r.Outcome.Remove {
		r.Outcome.Remove[i].Why = why[r.Outcome.Remove[i].NodeClaim]
	}
	r.Outcome.plan = chosenPlan
	return nil
}
