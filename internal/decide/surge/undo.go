package surge

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

const (
	// The back-off doubles with each failure. It grows long because each try may buy a replacement.
	firstBackOff, longestBackOff = time.Minute, time.Hour
	maxDoublings                 = 6
	maxQuoteRunes                = 300
)

// HandsBack reports whether a released pod goes back to its ReplicaSet. Followed means that its node is part of an
// attempt, ended or not.
//
// After Undo that is not before core has given the node back. Until then its provisioner would seek room for the pod,
// find the successor in its place, and buy a node.
func HandsBack(s *inventory.Surge, followed bool, now time.Time) bool {
	switch {
	case s.State == inventory.SurgeVoid || !s.Node.Leaving():
		return true
	case s.Node.Deleting && s.State == inventory.SurgeServed:
		// The drain evicts it, unless a budget stays closed even so. Two copies must not run for ever.
		held := slices.ContainsFunc(s.Node.Undrainable, func(u inventory.Undrainable) bool { return u.Pod == s.Pod })
		return held && inventory.Passed(s.Record.Deadline.Add(s.Node.PoolKeys.Surge.MaxWait()), now)
	case followed && !s.Node.Deleting:
		return false
	default:
		return inventory.Passed(s.Record.Deadline, now)
	}
}

// BackOff returns the record for a node, if some of an attempt's failures keep it for a while.
func BackOff(n *inventory.Node, failures []Failure, now time.Time) (_ marks.Undone, failed bool) {
	own := lo.Filter(failures, func(f Failure, _ int) bool { return f.Node == n && f.BacksOff })
	if len(own) == 0 {
		return marks.Undone{}, false
	}
	pods, earlier := lo.Map(own, func(f Failure, _ int) types.UID { return f.Pod.UID }), 0
	if n.Undone != nil && lo.Some(n.Undone.Pods, pods) {
		earlier = lo.Clamp(n.Undone.Failures, 0, maxDoublings)
	}
	retryAt := now.Truncate(time.Second).UTC().Add(min(firstBackOff<<earlier, longestBackOff))
	return marks.Undone{Why: own[0].String(), Pods: slices.Sorted(slices.Values(pods)), Failures: earlier + 1, RetryAt: retryAt}, true
}

func (f Failure) String() string {
	return fmt.Sprintf("%s/%s could not surge, because %s", f.Pod.Namespace, f.Pod.Name, f.Why)
}

// refusedCreate quotes why the ReplicaSet cannot create a pod, such as for a quota.
func refusedCreate(s *inventory.Surge) string {
	for _, c := range s.ReplicaSet.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure {
			return fmt.Sprintf(" (%s)", lo.Ellipsis(c.Message, maxQuoteRunes))
		}
	}
	return ""
}
