package remove

import (
	"strings"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// request is what remove would do on one snapshot.
type request struct {
	// nodePool is as it was read. It is nil where none of the nodes exists.
	nodePool *v1.NodePool
	// absence is set where the Leases showed that the extension did not run the pool.
	absence error
	// unknown means that the Leases could not be read.
	unknown bool
	// fresh are the nodes to lower replicas for. The others have been named before, or are being deleted already.
	fresh, underway []*inventory.Node
	// rivals names the NodeClaims whose marks, of another command, the lower replicas would give effect.
	rivals  []string
	outcome *outcome
	// fence is set for a removal that needs no extension. It stands already if the request is resumed.
	fence   *marks.Fence
	resumed bool
}

// changes reports whether anything is left to write.
func (r *request) changes() bool { return len(r.fresh) > 0 || r.resumed }

// newRequest sorts the named nodes of a pool. Its outcome is that of a request which changes nothing.
func newRequest(s *cluster.Snapshot, pool *inventory.Pool, nodes []*inventory.Node) *request {
	r := &request{nodePool: pool.NodePool, absence: s.Absence(pool.NodePool), unknown: s.LeasesErr != nil, outcome: newOutcome(s)}
	r.underway, r.fresh = lo.FilterReject(nodes, func(n *inventory.Node, _ int) bool {
		return n.Deleting || n.Committed || n.Named || n.TakenBack
	})
	r.outcome.NodePool = pool.Name
	r.outcome.Replicas = plan.Change[int64]{Before: *pool.Spec.Replicas, After: *pool.Spec.Replicas}
	r.outcome.Underway = lo.Map(r.underway, func(n *inventory.Node, _ int) print.Machine { return print.MachineOf(n) })
	return r
}

// requestFor finds the named nodes, and refuses where their pool is in no state to shrink by exactly those.
func requestFor(s *cluster.Snapshot, names []string, ignoreNotFound, byFence bool) (*request, error) {
	nodes, missing, err := s.Resolve(names)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 && !ignoreNotFound {
		return nil, cluster.NoSuchNodes(missing)
	}
	if len(nodes) == 0 {
		r := &request{outcome: newOutcome(s)}
		r.outcome.NotFound = missing
		return r, nil
	}
	pool, err := onePool(nodes)
	if err != nil {
		return nil, err
	}
	if advice := fencing.AdviceOn(pool.NodePool); advice != "" {
		return nil, exit.Refuse("%s", advice)
	}
	r := newRequest(s, pool, nodes)
	r.outcome.NotFound = missing
	// An earlier request stands only while replicas leaves room for it.
	takenBack := lo.CountBy(pool.Active, func(n *inventory.Node) bool { return n.TakenBack })
	if len(r.fresh) == 0 && takenBack == 0 && (!byFence || pool.NamedForRemoval == 0) {
		return r, nil
	}
	if err := CheckPool(pool, len(pool.Active)-pool.NamedForRemoval-takenBack); err != nil {
		if n, replacing := lo.Find(r.fresh, func(n *inventory.Node) bool { return n.Disrupting }); replacing {
			return nil, beingReplaced(n)
		}
		return nil, err
	}
	if err := checkWholeGroups(r.fresh); err != nil {
		return nil, err
	}
	if !byFence {
		claims := lo.Map(pool.Nodes, func(n *inventory.Node, _ int) *v1.NodeClaim { return n.Claim })
		r.rivals = rivals(pool.NodePool, claims, cluster.UIDsOf(r.fresh), markFor(pool.NodePool, len(r.fresh), ""))
	}
	return r, nil
}

// checkWholeGroups cannot be left to Decide, for which the named members of a group are a group of their own.
func checkWholeGroups(nodes []*inventory.Node) error {
	named := lo.Keyify(nodes)
	for _, n := range lo.UniqBy(nodes, func(n *inventory.Node) *inventory.Group { return n.Group }) {
		unnamed := lo.Reject(n.GroupMembers(), func(fellow *inventory.Node, _ int) bool { return fellow.Named || lo.HasKey(named, fellow) })
		if len(unnamed) > 0 {
			return exit.Refuse("node %s is part of group %s, which goes only as a whole; also name %s",
				n.Name(), n.Group.Name, strings.Join(print.NamesOf(unnamed), " "))
		}
	}
	return nil
}

func onePool(nodes []*inventory.Node) (*inventory.Pool, error) {
	names := lo.Uniq(lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Pool.Name }))
	switch {
	case len(names) > 1:
		return nil, exit.Refuse("the nodes belong to NodePools %s; run the command once for each", print.Some(names))
	case !nodes[0].Pool.Static():
		return nil, exit.Refuse("NodePool %s is dynamic and has no replicas to lower; use kubectl delete nodeclaim %s, "+
			"and Karpenter launches what its pods still need", names[0], nodes[0].Claim.Name)
	}
	return nodes[0].Pool, nil
}

// CheckPool refuses a pool that has not settled at its replicas, given how many of its nodes are to stay.
func CheckPool(pool *inventory.Pool, staying int) error {
	switch {
	case !pool.DeletionTimestamp.IsZero():
		return exit.Refuse("NodePool %s is being deleted, and all its nodes go with it", pool.Name)
	case pool.Keys.GroupsUnknown:
		return exit.Refuse("the groups of NodePool %s cannot be told until it is corrected: %s", pool.Name,
			strings.Join(lo.Map(pool.Keys.Problems, func(p keys.Problem, _ int) string { return p.String() }), "; "))
	case int64(staying) != *pool.Spec.Replicas:
		return exit.Refuse("NodePool %s has %s to keep but replicas is %d, so another node might go or be launched; let it settle, "+
			"or first run kubectl scale nodepool %[1]s --replicas=%[4]d", pool.Name, words.Count(staying, "node"), *pool.Spec.Replicas, staying)
	}
	return nil
}

// written returns the contents as they would be once the request had been written.
func (r *request) written(contents cluster.Contents) cluster.Contents {
	mark := markFor(r.nodePool, len(r.fresh), "")
	return contents.WithReplicas(r.nodePool.Name, mark.Replicas).WithClaims(r.fresh, func(claim *v1.NodeClaim) { marks.SetRequest(claim, mark) })
}

// foresee fills in what the controller would decide, given a snapshot in which the request has been written. It refuses
// unless that takes the named nodes, and none of them is protected.
func (r *request) foresee(then *cluster.Snapshot) error {
	f, err := plan.ForecastOf(then, r.nodePool.Name, *r.nodePool.Spec.Replicas)
	if err != nil {
		return err
	}
	going := lo.KeyBy(f.Remove, func(removed plan.Removal) string { return removed.NodeClaim })
	for _, n := range r.fresh {
		if err := checkNode(f.Decided[n.Claim.UID], lo.HasKey(going, n.Claim.Name)); err != nil {
			return err
		}
	}
	fresh := lo.Keyify(lo.Map(r.fresh, func(n *inventory.Node, _ int) string { return n.Claim.Name }))
	r.outcome.Remove = lo.Filter(f.Remove, func(removed plan.Removal, _ int) bool { return lo.HasKey(fresh, removed.NodeClaim) })
	r.outcome.Replicas, r.outcome.Warnings = f.Replicas, f.Warnings
	return nil
}

// checkNode puts into words why the controller would not take a named node, or would take it though it is protected.
func checkNode(decided decide.Member, goes bool) error {
	n := decided.Node
	if n.Disrupting {
		return beingReplaced(n)
	}
	for _, b := range decided.Blockers {
		switch b.Reason {
		case apis.ReasonScaleDownDisabledAnnotation:
			return exit.Refuse("node %s is protected; first remove its annotation %s", n.Name(), b.Brief)
		case apis.ReasonDoNotDisruptPod:
			first := n.Protections[0]
			return exit.Refuse("node %s is protected by %s on pod %s/%s%s; wait for the pod, or remove its annotation",
				n.Name(), first.Key, first.Pod.Namespace, first.Pod.Name, words.More(len(n.Protections)-1))
		}
	}
	if goes {
		return nil
	}
	if b, found := lo.Find(decided.Blockers, func(b decide.Blocker) bool { return b.Reason == apis.ReasonGroupTooLarge }); found {
		return exit.Refuse("node %s cannot go: %s %s", n.Name(), explain.Sentence(b), b.WayOut)
	}
	return exit.Refuse("NodePool %s would not give up exactly these nodes; see kubectl scaledown why --nodepool=%[1]s", n.Pool.Name)
}

func beingReplaced(n *inventory.Node) error {
	return exit.Refuse("Karpenter is already replacing node %s; wait for that, and then remove its replacement", n.Name())
}

// checkRivals refuses while another command's marks stand.
func (r *request) checkRivals() error {
	if len(r.rivals) == 0 {
		return nil
	}
	names := strings.Join(r.rivals, " ")
	return exit.Refuse("another remove, which still runs or was killed, has marked %s, and a lower replicas would take that too; nothing was changed; "+
		"finish that command, wait 5 minutes, or run kubectl annotate nodeclaim %[1]s %s-", names, marks.RemoveRequestedAnnotationKey)
}

// keepTo refuses a request that no longer ends at the chosen replicas, and otherwise gives it the reasons of that choice.
func (r *request) keepTo(chosen *plan.Forecast) error {
	if r.outcome.Replicas.After != chosen.Replicas.After {
		return exit.Refuse("NodePool %s has changed since it was planned; nothing was changed, run the command again", chosen.NodePool)
	}
	why := lo.SliceToMap(chosen.Remove, func(removed plan.Removal) (string, string) { return removed.NodeClaim, removed.Why })
	for i := range r.outcome.Remove {
		r.outcome.Remove[i].Why = why[r.outcome.Remove[i].NodeClaim]
	}
	r.outcome.plan, r.outcome.Warnings = chosen, append(r.outcome.Warnings, chosen.Surprises...)
	return nil
}
