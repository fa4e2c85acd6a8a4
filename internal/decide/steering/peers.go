package steering

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// ownerKeys mark pods that need one another though they have different controllers, or none: those of a JobSet's Jobs,
// a LeaderWorkerSet's leader and its workers, and a pod group of Kueue's. Following owner references instead would need
// the right to read every kind, would miss bare pods, and would make peers of all the runs of a CronJob.
var ownerKeys = []string{"jobset.sigs.k8s.io/jobset-name", "leaderworkerset.sigs.k8s.io/group-key", "kueue.x-k8s.io/pod-group-name"}

// An owner is the value of one of ownerKeys, or without a key the UID of a controller.
type owner struct{ namespace, key, value string }

func ownersOf(pod *corev1.Pod) (owners []owner) {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		owners = append(owners, owner{namespace: pod.Namespace, value: string(controller.UID)})
	}
	for _, key := range ownerKeys {
		// Kueue also takes the name of a group as an annotation, which may be longer than a label.
		if value := cmp.Or(pod.Labels[key], pod.Annotations[key]); value != "" {
			owners = append(owners, owner{pod.Namespace, key, value})
		}
	}
	return owners
}

// peersIn returns the test of whether a pod has the same owner as a pod that a node, or its group, waits for.
func peersIn(inv *inventory.Inventory) func(*corev1.Pod, *inventory.Node) bool {
	// The first member stands for its unit.
	type awaitedOwner struct {
		unit  *inventory.Node
		owner owner
	}
	awaited := sets.New[awaitedOwner]()
	for _, n := range inv.Nodes {
		// Each peer that landed after the deadline would have a wait of its own, and the node would never go.
		if n.Overdue {
			continue
		}
		for _, job := range n.Awaited {
			for _, o := range ownersOf(job) {
				awaited.Insert(awaitedOwner{n.GroupMembers()[0], o})
			}
		}
	}
	return func(pod *corev1.Pod, n *inventory.Node) bool {
		return slices.ContainsFunc(ownersOf(pod), func(o owner) bool { return awaited.Has(awaitedOwner{n.GroupMembers()[0], o}) })
	}
}
