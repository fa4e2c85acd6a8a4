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

// HandsBack reports whether a released pod goes back to its ReplicaSet. Followed means that an attempt is still waiting
// for its node.
//
// After Undo that is not before core has given the node back. Until then its provisioner would seek room for the pod,
// find the successor in its place, and buy a node.
func HandsBack(s *inventory.Surge, followed bool, now time.Time) bool {
	switch {
	case s.State == inventory.SurgeVoid || !s.Node.Leaving():
		return true
	case followed || s.Node.Deleting && s.State == inventory.SurgeServed:
		return false
	default:
		return inventory.Passed(s.Record.Deadline, now)
	}
}

// UndoneRecord is the record for a node whose surges are undone now. The failures may be on other nodes.
func UndoneRecord(n *inventory.Node, why string, failures []Failure, now time.Time) marks.Undone {
	// An interruption leaves the count of failures as it is.
	record := lo.FromPtr(n.Undone)
	record.At, record.Why, record.RetryAt = now.Truncate(time.Second).UTC(), why, time.Time{}
	own := lo.Filter(failures, func(f Failure, _ int) bool { return f.Node == n && f.BacksOff })
	if len(own) == 0 {
		return record
	}
	pods := lo.Map(own, func(f Failure, _ int) types.UID { return f.Pod.UID })
	if !lo.Some(record.Pods, pods) {
		record.Failures = 0
	}
	backOff := min(firstBackOff<<lo.Clamp(record.Failures, 0, maxDoublings), longestBackOff)
	record.Why, record.Pods, record.Failures, record.RetryAt = own[0].String(), slices.Sorted(slices.Values(pods)), max(0, record.Failures)+1, record.At.Add(backOff)
	return record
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
