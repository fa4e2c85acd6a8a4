package plugin

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// request is what remove would do on one snapshot.
type request struct {
	// nodePool is as it was read. It is nil where none of the nodes exists.
	nodePool *v1.NodePool
	stock    bool
	// fresh are the nodes to lower replicas for. The others are requested or being deleted already.
	fresh, underway []*inventory.Node
	outcome         *outcome
	// fence is set for a removal that needs no extension. It stands already if the request is resumed.
	fence   *marks.Fence
	resumed bool
}

// changes is false for a request that has been carried out already.
func (r *request) changes() bool { return len(r.fresh) > 0 || r.resumed }

// begin sorts the named nodes, and leaves the outcome of a request that changes nothing.
func (r *request) begin(nodes []*inventory.Node) {
	r.underway, r.fresh = lo.FilterReject(nodes, func(n *inventory.Node, _ int) bool { return n.Deleting || n.Committed || n.Named || n.TakenBack })
	r.outcome.NodePool, r.outcome.Replicas = r.nodePool.Name, change[int64]{*r.nodePool.Spec.Replicas, *r.nodePool.Spec.Replicas}
	r.outcome.Underway = lo.Map(r.underway, func(n *inventory.Node, _ int) machine { return machineOf(n) })
}

func uidsOf(nodes []*inventory.Node) sets.Set[types.UID] {
	return sets.New(inventory.UIDs(nodes)...)
}

func isRequested(n *inventory.Node, _ int) bool { return n.Named }

// request refuses unless exactly the named nodes would go, and none be launched.
func (s *snapshot) request(names []string, ignoreNotFound, byFence bool) (*request, error) {
	if r := s.resumption(names); r != nil && byFence {
		return r, nil
	}
	nodes, missing, err := s.resolve(names)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 && !ignoreNotFound {
		return nil, noSuchNodes(missing)
	}
	r := &request{outcome: newOutcome(s.now)}
	r.outcome.NotFound = missing
	if len(nodes) == 0 {
		return r, nil
	}
	p, pool, err := s.onePool(nodes)
	if err != nil {
		return nil, err
	}
	if advice := fenceOn(pool.NodePool); advice != "" {
		return nil, refuse("%s", advice)
	}
	r.nodePool, r.stock = pool.NodePool, p.stock
	r.begin(nodes)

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
	if err := checkPool(pool, len(pool.Active)-pool.NamedForRemoval-takenBack); err != nil {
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
		return nil, refuse("%v", unfenceable)
	}
	return r, s.foresee(r, p, pool)
}

// foresee fills in what the request would do.
func (s *snapshot) foresee(r *request, p provider, pool *inventory.Pool) error {
	f := s.forecast(p, pool, *pool.Spec.Replicas-int64(len(r.fresh)))
	fresh := lo.SliceToMap(r.fresh, func(n *inventory.Node) (machine, bool) { return machineOf(n), true })
	r.outcome.Remove = lo.Filter(f.Remove, func(removed removal, _ int) bool { return fresh[removed.machine] })
	// The controller's own plan has the last word, whatever the checks above have missed.
	if len(r.outcome.Remove) != len(r.fresh) {
		return refuse("NodePool %s would not give up exactly these nodes; see kubectl scaledown why --nodepool=%[1]s", pool.Name)
	}
	f.Warnings = append(f.Warnings, gitOpsWarnings(r, f.Replicas.After)...)
	r.outcome.Replicas, r.outcome.Warnings = f.Replicas, f.Warnings
	return nil
}

func (s *snapshot) resolve(names []string) (nodes []*inventory.Node, missing []string, err error) {
	missing = []string{}
	for _, name := range lo.Uniq(names) {
		switch n := s.node(name); {
		case n != nil && n.Pool != nil:
			nodes = append(nodes, n)
		case n != nil || s.unmanagedNode(name) != nil:
			return nil, nil, refuse("no NodePool manages node %s; remove it with whatever created it", name)
		default:
			missing = append(missing, name)
		}
	}
	return lo.Uniq(nodes), missing, nil
}

func noSuchNodes(names []string) error {
	return fail(exitNotFound, "no Node or NodeClaim is named %s: already gone, or misspelled; nothing was changed (--ignore-not-found passes over it)", some(names))
}

func (s *snapshot) onePool(nodes []*inventory.Node) (provider, *inventory.Pool, error) {
	names := lo.Uniq(lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Pool.Name }))
	switch {
	case len(names) > 1:
		return provider{}, nil, refuse("the nodes belong to NodePools %s; run the command once for each", some(names))
	case !nodes[0].Pool.Static():
		return provider{}, nil, refuse("NodePool %s is dynamic and has no replicas to lower; use kubectl delete nodeclaim %s, and Karpenter launches what its pods still need",
			names[0], nodes[0].Claim.Name)
	}
	return s.pool(names[0])
}

func checkPool(pool *inventory.Pool, staying int) error {
	switch {
	case !pool.DeletionTimestamp.IsZero():
		return refuse("NodePool %s is being deleted, and all its nodes go with it", pool.Name)
	case pool.Keys.GroupsUnknown:
		return refuse("the groups of NodePool %s cannot be told until it is corrected: %s", pool.Name,
			strings.Join(lo.Map(pool.Keys.Problems, func(p keys.Problem, _ int) string { return p.String() }), "; "))
	case int64(staying) != *pool.Spec.Replicas:
		return refuse("NodePool %s has %s to keep but replicas is %d, so another node might go or be launched; let it settle, or first run kubectl scale nodepool %[1]s --replicas=%[4]d",
			pool.Name, words.Count(staying, "node"), *pool.Spec.Replicas, staying)
	}
	return nil
}

// checkNode expects every node of the request to be marked as requested.
func checkNode(n *inventory.Node, limit int) error {
	switch {
	case n.Disrupting:
		return refuse("Karpenter is already replacing node %s; wait for that, and then remove its replacement", n.Name())
	case n.DoNotDisrupt():
		return refuse("node %s is protected; first remove its annotation %s", n.Name(), lo.CoalesceOrEmpty(n.DisabledBy, v1.DoNotDisruptAnnotationKey))
	case n.Protected():
		first := n.Protections[0]
		return refuse("node %s is protected by %s on pod %s/%s%s; wait for the pod, or remove its annotation",
			n.Name(), first.Key, first.Pod.Namespace, first.Pod.Name, words.More(len(n.Protections)-1))
	case slices.ContainsFunc(n.GroupMembers(), func(fellow *inventory.Node) bool { return !fellow.Named }):
		return refuse("node %s is part of group %s, which goes only as a whole; also name %s",
			n.Name(), n.Group.Name, strings.Join(namesOf(lo.Reject(n.GroupMembers(), isRequested)), " "))
	case n.Pool.ExceedsCap(len(n.GroupMembers())):
		return refuse("group %s has %d nodes; raise --max-scale-down-parallelism, %d, to at least that", n.Group.Name, len(n.GroupMembers()), limit)
	}
	return nil
}
