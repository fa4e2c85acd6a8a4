package decide

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A turn is over only once what it has evicted, and what it has launched, is Ready. This file works out what is not, from the
// turn's record and the pods. rules_recovery.go keeps the other nodes meanwhile.

const (
	// MaxWorkloads keeps a turn's record within what etcd stores. A bad image shows in so many.
	MaxWorkloads = 2000
	// remakeTime is how long a controller whose replicas cannot be read, such as a Job, is given to make a pod again.
	remakeTime = 30 * time.Second
	// recheckTime is how long after the pause a relapse counts in any case. Later it counts only when a turn could begin.
	recheckTime = time.Minute
)

// recovery is what a turn still waits for.
type recovery struct {
	turn *marks.Turn
	// pods and nodes are not Ready. The workloads that lack pods may have been scaled down.
	pods    []*corev1.Pod
	nodes   []*inventory.Node
	lacking []v1alpha1.Workload
	// wayBack are the nodes that are in the way and have drifted, with their groups.
	wayBack sets.Set[*inventory.Node]
}

func (r *recovery) unmet() bool { return r != nil && len(r.pods)+len(r.nodes)+len(r.lacking) > 0 }

// launchedIn reports whether the node is no older than the turn. Since is rounded up, and a creationTimestamp down.
func launchedIn(turn *marks.Turn, n *inventory.Node) bool {
	return !n.Claim.CreationTimestamp.Add(time.Second).Before(turn.Since)
}

// lastTurn returns a copy of the pool's last turn that has heard of scale-downs and of a waiver. It is nil where none counts.
func (c *cycle) lastTurn(pool *inventory.Pool) *marks.Turn {
	last := lo.ValueOr(c.observed.Turns, pool.UID, pool.Turn)
	if last == nil || last.Label != pool.Keys.Rollout.DomainLabel {
		return nil
	}
	turn, waiver := *last, last.Waiver()
	waived := slices.ContainsFunc(pool.Nodes, func(n *inventory.Node) bool { return n.Claim.Annotations[marks.RecoveryWaivedAnnotationKey] == waiver })
	// A pool without nodes has none to keep, and none to carry a waiver.
	if waived || len(pool.Nodes) == 0 {
		turn.Cleared, turn.Workloads, turn.AwaitedSince = true, nil, time.Time{}
	}
	turn.Workloads = slices.Clone(turn.Workloads)
	for i, w := range turn.Workloads {
		if replicas, known := c.observed.Replicas[w.UID]; known && replicas < w.Ready+w.Unready {
			turn.Workloads[i].Ready, turn.Workloads[i].Unready = max(0, replicas-w.Unready), min(replicas, w.Unready)
		}
	}
	return &turn
}

// recoveryOf needs no route, because the rules of the first stage already ask for the way back.
func (c *cycle) recoveryOf(pool *inventory.Pool) *recovery {
	if !pool.Keys.Rollout.Paced() || pool.Keys.Rollout.PaceUnknown {
		return nil
	}
	r := &recovery{turn: c.lastTurn(pool)}
	if r.turn == nil || r.turn.Cleared {
		return r
	}
	launched := lo.Filter(pool.Active, func(n *inventory.Node, _ int) bool { return launchedIn(r.turn, n) })
	r.findWorkloads(c.inv)
	r.findMasked(launched, c.inv.Now)
	r.findHungJobs(launched, c.inv.Now)
	r.findNodes(launched, c.inv)
	r.pods = lo.Uniq(r.pods)
	r.findWayBack(pool, c.inv.Now)
	return r
}

func (r *recovery) findWorkloads(inv *inventory.Inventory) {
	for _, w := range r.turn.Workloads {
		if now := inv.ReadinessOf(w.UID); now.Ready < w.Ready && len(now.Unready) > w.Unready {
			r.pods = append(r.pods, now.Unready...)
		}
	}
	r.findLacking(inv)
}

// findLacking has another answer once the turn has ended.
func (r *recovery) findLacking(inv *inventory.Inventory) {
	justEnded := !r.turn.Ended.IsZero() && inv.Now.Sub(r.turn.Ended) < remakeTime
	r.lacking = lo.Filter(r.turn.Workloads, func(w v1alpha1.Workload, _ int) bool {
		now := inv.ReadinessOf(w.UID)
		return now.Ready < w.Ready && now.Ready+len(now.Unready) < w.Ready+w.Unready && (w.Scaled || justEnded)
	})
}

// findNodes looks at the turn's new nodes, and at their DaemonSets unless those were ailing on its old nodes too.
func (r *recovery) findNodes(launched []*inventory.Node, inv *inventory.Inventory) {
	excused := workloadsOf(r.turn)
	for _, n := range launched {
		// In a busy pool some later node is always booting.
		if !r.turn.Ended.IsZero() && n.Claim.CreationTimestamp.After(r.turn.Ended) || stillborn(n, inv.Now) {
			continue
		}
		r.pods = append(r.pods, lo.Reject(ailing(inv.DaemonsOf(n), inv.Now), func(pod *corev1.Pod, _ int) bool { return excused.Has(ownerOf(pod).UID) })...)
		if !n.Ready || !n.Initialized {
			r.nodes = append(r.nodes, n)
		}
	}
}

// stillborn is true of a node that has never become usable, and whose image has been changed since. It says nothing of the
// present image, has no pods to move, and core would never replace it.
func stillborn(n *inventory.Node, now time.Time) bool {
	return !n.Initialized && !n.DriftedAt.IsZero() && now.Sub(n.Claim.CreationTimestamp.Time) >= RecoveryPatience
}

// findMasked is for a workload that has no Ready pod on the new nodes, and whose numbers look right only because it has been
// scaled up, restarted or rolled meanwhile.
func (r *recovery) findMasked(launched []*inventory.Node, now time.Time) {
	unproven := lo.FilterSliceToMap(r.turn.Workloads, func(w v1alpha1.Workload) (string, bool, bool) {
		return lineage(w.Namespace, w.Kind, w.Name), true, w.Unready == 0
	})
	lineageOf := func(pod *corev1.Pod) string { return lineage(pod.Namespace, ownerOf(pod).Kind, ownerOf(pod).Name) }
	pods := podsOn(launched)
	for _, pod := range pods {
		if works(pod, now) {
			delete(unproven, lineageOf(pod))
		}
	}
	// Other controllers keep no pod that has failed, or keep it for ever.
	r.pods = append(r.pods, lo.Filter(ailing(pods, now), func(pod *corev1.Pod, _ int) bool {
		return unproven[lineageOf(pod)] && (podutils.IsActive(pod) || ownerOf(pod).Kind == "Job")
	})...)
}

// findHungJobs is for a pool whose turn has waited for its jobs, and so has evicted nothing that would come back. The next
// Jobs show whether the new nodes work.
func (r *recovery) findHungJobs(launched []*inventory.Node, now time.Time) {
	pods := podsOn(launched)
	if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return works(pod, now) && !keys.OfDaemonSet(pod) && ownerOf(pod).Kind != "Node"
	}) {
		r.pods = append(r.pods, lo.Filter(ailing(pods, now), func(pod *corev1.Pod, _ int) bool { return ownerOf(pod).Kind == "Job" && podutils.IsActive(pod) })...)
	}
}

// lineage is the same for the ReplicaSets of one Deployment, whose names differ only after the last dash.
func lineage(namespace, kind, name string) string {
	if dash := strings.LastIndex(name, "-"); kind == "ReplicaSet" && dash > 0 {
		name = name[:dash]
	}
	return namespace + "/" + kind + "/" + name
}

func serves(n *inventory.Node) bool {
	return slices.ContainsFunc(n.Movable, inventory.IsReady) || slices.ContainsFunc(n.Completing, inventory.IsReady)
}

func works(pod *corev1.Pod, now time.Time) bool {
	return pod.Status.Phase == corev1.PodSucceeded || inventory.IsSteady(pod, now)
}

func ailing(pods []*corev1.Pod, now time.Time) []*corev1.Pod {
	return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return pod.DeletionTimestamp == nil && !works(pod, now) })
}

func podsOn(nodes []*inventory.Node) []*corev1.Pod {
	return lo.FlatMap(nodes, func(n *inventory.Node, _ int) []*corev1.Pod { return n.Pods })
}

func ownerOf(pod *corev1.Pod) metav1.OwnerReference {
	return lo.FromPtr(metav1.GetControllerOfNoCopy(pod))
}

func workloadsOf(turn *marks.Turn) sets.Set[types.UID] {
	return sets.New(lo.Map(turn.Workloads, func(w v1alpha1.Workload, _ int) types.UID { return w.UID })...)
}

func (r *recovery) findWayBack(pool *inventory.Pool, now time.Time) {
	hosts := sets.New(lo.Map(r.pods, func(pod *corev1.Pod, _ int) string { return pod.Spec.NodeName })...)
	// A pod without a node does not say which one has failed it, so it may be any that serves nothing. That waits
	// for a standstill, since every eviction leaves a pod without a node for a moment.
	homeless := (hosts.Has("") || len(r.lacking) > 0) && !r.turn.AwaitedSince.IsZero()
	unready := sets.New(r.nodes...)
	r.wayBack = sets.New[*inventory.Node]()
	overdue := !r.turn.AwaitedSince.IsZero() && now.Sub(r.turn.AwaitedSince) >= RecoveryPatience
	idle := func(n *inventory.Node) bool { return !slices.ContainsFunc(n.GroupMembers(), serves) }
	for _, n := range pool.Active {
		// Age would only bring the same image again.
		if !n.DriftedWithGroup() || n.DueWithGroup() == inventory.DueByAge || r.wayBack.Has(n) {
			continue
		}
		// A node from before the turn may have the bad image too. It may also be a good one, so it must have no Ready pod to lose.
		inTheWay := overdue && hosts.Has(n.Name()) && idle(n)
		if launchedIn(r.turn, n) {
			inTheWay = hosts.Has(n.Name()) || unready.Has(n) || homeless && idle(n)
		}
		if inTheWay {
			r.wayBack.Insert(n.GroupMembers()...)
		}
	}
}

// onWayBack reports whether the node is replaced first, because it holds up its rollout's recovery.
func (c *cycle) onWayBack(n *inventory.Node) bool {
	facts := c.pools[n.Pool]
	return facts != nil && facts.recovery != nil && facts.recovery.wayBack.Has(n)
}

// noteWorkloads puts on the turn how Ready the workloads are that the nodes will lose, before any pod is evicted, and
// which DaemonSets are ailing already.
func (ro *rollout) noteWorkloads(nodes []*inventory.Node) {
	if ro.turn == nil || ro.turn.Cleared || len(nodes) == 0 {
		return
	}
	inv, known := ro.cycle.inv, workloadsOf(ro.turn)
	note := func(w v1alpha1.Workload) {
		if !known.Has(w.UID) && len(known) < MaxWorkloads {
			known.Insert(w.UID)
			ro.turn.Workloads = append(ro.turn.Workloads, w)
		}
	}
	for _, n := range nodes {
		for _, pod := range podsToMove(n) {
			if w, found := inv.WorkloadOf(pod); found && inventory.IsSteady(pod, inv.Now) && podutils.IsActive(pod) {
				note(w)
			}
		}
		// Every pod ails on a node that is shutting down.
		if n.Ready && !n.Deleting && !launchedIn(ro.turn, n) {
			for _, pod := range ailing(inv.DaemonsOf(n), inv.Now) {
				note(v1alpha1.Workload{Namespace: pod.Namespace, Kind: ownerOf(pod).Kind, Name: ownerOf(pod).Name, UID: ownerOf(pod).UID, Unready: 1})
			}
		}
	}
}

// awaitRecovery is for a turn that has ended. It reports whether the rollout has to stand still.
func (ro *rollout) awaitRecovery() bool {
	turn, now := ro.turn, ro.now()
	returning := lo.Filter(slices.Concat(ro.replacing, ro.hurried), func(n *inventory.Node, _ int) bool {
		return !turn.AwaitedSince.IsZero() && (launchedIn(turn, n) || !serves(n))
	})
	if len(returning) > 0 || ro.onTrial() {
		// Their replacements are new nodes of this turn too, and the pause begins anew once those work.
		for _, n := range ro.pool.Nodes {
			turn.Ended = lo.Latest(turn.Ended, n.Claim.CreationTimestamp.UTC())
		}
	}
	if ro.dormant() {
		ro.recovery.pods, ro.recovery.nodes, ro.recovery.lacking = nil, nil, nil
	}
	switch {
	case len(returning) > 0 || ro.recovery.unmet():
		turn.AwaitedSince = lo.CoalesceOrEmpty(turn.AwaitedSince, now)
		return true
	// A relapse during the pause costs no second one, or a large pool might never get through.
	case !turn.AwaitedSince.IsZero() && !turn.AwaitedSince.After(turn.Ended):
		turn.Recovered = now
	}
	turn.AwaitedSince = time.Time{}
	return false
}

// dormant is true of a turn that has recovered, while the next cannot begin anyway. That can last for weeks, in which a workload
// may break by itself and be mended. Under a pause, whoever is about to resume should see what is wrong.
func (ro *rollout) dormant() bool {
	settled := ro.turn.AwaitedSince.IsZero() && inventory.Passed(ro.pauseEnd().Add(recheckTime), ro.now())
	return settled && ro.pool.Pause == nil && (ro.pool.DriftStopped() || !slices.ContainsFunc(ro.waiting, couldBegin))
}

// onTrial is true while a node is replaced "now" ahead of a rollout that stands still. It is the first to try the new image.
func (ro *rollout) onTrial() bool {
	return len(ro.hurried) > 0 && len(ro.waiting) > 0 && ro.pool.DriftStopped()
}

// noteStandstill is for a turn that is under way, in which some pod is always starting. That is worth telling only if the
// turn does not move.
func (ro *rollout) noteStandstill() {
	still := len(ro.holdUp.nodes) > 0 || len(ro.replacing) == 0 && ro.pool.DriftStopped() || !ro.turn.AwaitedSince.IsZero()
	if ro.recovery.turn == ro.turn && ro.recovery.unmet() && (still || len(ro.recovery.wayBack) > 0) {
		ro.turn.AwaitedSince = lo.CoalesceOrEmpty(ro.turn.AwaitedSince, ro.now())
	} else {
		ro.turn.AwaitedSince = time.Time{}
	}
}
