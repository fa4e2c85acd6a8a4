package marks

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// coreFieldOwner is the field manager of all that Karpenter writes.
const coreFieldOwner = "karpenter"

// RankOf returns the deletion cost that the extension has given a pod, if it still has that.
func RankOf(pod *corev1.Pod) (rank int32, ours bool) {
	mark := pod.Annotations[NodeRankAnnotationKey]
	if mark == "" || mark != pod.Annotations[corev1.PodDeletionCost] {
		return 0, false
	}
	parsed, err := strconv.ParseInt(mark, 10, 32)
	return int32(parsed), err == nil
}

// HasRankMark reports whether there is anything for ClearRank to take away.
func HasRankMark(pod *corev1.Pod) bool { return lo.HasKey(pod.Annotations, NodeRankAnnotationKey) }

// HasUsersCost reports whether the pod has a deletion cost that neither the extension nor core's own ranking has written.
func HasUsersCost(pod *corev1.Pod) bool {
	if _, ours := RankOf(pod); ours || !lo.HasKey(pod.Annotations, corev1.PodDeletionCost) {
		return false
	}
	return !slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == coreFieldOwner && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+corev1.PodDeletionCost+`"`))
	})
}

// SetRank gives the pod a deletion cost, and marks that as ours.
func SetRank(pod *corev1.Pod, rank int32) {
	set(pod, corev1.PodDeletionCost, strconv.Itoa(int(rank)))
	set(pod, NodeRankAnnotationKey, strconv.Itoa(int(rank)))
}

// ClearRank takes the mark away, and the cost if it is ours. It returns the keys that it has removed.
func ClearRank(pod *corev1.Pod) []string {
	var keys []string
	if _, ours := RankOf(pod); ours {
		keys = append(keys, corev1.PodDeletionCost)
	}
	if HasRankMark(pod) {
		keys = append(keys, NodeRankAnnotationKey)
	}
	for _, key := range keys {
		delete(pod.Annotations, key)
	}
	return keys
}
