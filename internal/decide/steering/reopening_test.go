package steering_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A closed node, for a pending pod that only lacks room,", func() {
	const jobSet, leaderGroup, podGroup = "jobset.sigs.k8s.io/jobset-name", "leaderworkerset.sigs.k8s.io/group-key", "kueue.x-k8s.io/pod-group-name"
	type traits = []PodOption
	of := func(owner types.UID) PodOption {
		return func(pod *corev1.Pod) {
			OfJob(pod)
			pod.OwnerReferences[0].UID = owner
		}
	}
	labelled := func(key, value string) PodOption { return func(pod *corev1.Pod) { pod.Labels[key] = value } }
	aged := func(age time.Duration) PodOption {
		return func(pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(Now.Add(-age)) }
	}
	elsewhere := func(pod *corev1.Pod) { pod.Namespace = "elsewhere" }

	// The node also runs another job, so that it is closed whether or not it waits for the first pod.
	reopens := func(running, pending traits) bool {
		cluster := ClusterOf(pool(Replicas(0)), node("closed", Working, Tainted(inventory.Closed, time.Minute), Running(Pod(append(traits{OnCompletion}, running...)...))))
		cluster.Pending = []*corev1.Pod{Pod(append(traits{Named("pending"), Unschedulable, aged(time.Minute)}, pending...)...)}
		inv := cluster.Inventory()
		unwanted := decide.Decide(inv, decide.Observed{}).Taints
		Expect(namesIn(unwanted)).To(ConsistOf("closed"))
		var reopening steering.Reopening
		reopening.Search(inv, unwanted, steering.Placer{
			HasLocalVolume: func(*corev1.Pod) bool { return false },
			Homeless: func(pods []*corev1.Pod) []*corev1.Pod {
				return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool { return len(pod.Spec.Containers[0].Resources.Requests) > 0 })
			},
			Landing: func(pods []*corev1.Pod, _ *inventory.Node) []*corev1.Pod { return pods },
		})
		return len(reopening.Open(inv, unwanted)) > 0
	}

	DescribeTable("reopens if that and a pod that it waits for are", func(running, pending traits) { Expect(reopens(running, pending)).To(BeTrue()) },
		Entry("of one Job", traits{of("a")}, traits{of("a")}),
		Entry("of two Jobs of one JobSet", traits{of("a"), labelled(jobSet, "x")}, traits{of("b"), labelled(jobSet, "x")}),
		Entry("a LeaderWorkerSet's leader and its worker", traits{of("a"), labelled(leaderGroup, "x")}, traits{of("b"), labelled(leaderGroup, "x")}),
		Entry("two leaders of one owner", traits{of("a"), labelled(leaderGroup, "x")}, traits{of("a"), labelled(leaderGroup, "y")}),
		Entry("bare pods of one of Kueue's pod groups", traits{labelled(podGroup, "x")}, traits{labelled(podGroup, "x")}),
		Entry("of a pod group that an annotation names", traits{Annotated(podGroup, "x")}, traits{Annotated(podGroup, "x")}),
	)

	DescribeTable("stays closed if they are", func(running, pending traits) { Expect(reopens(running, pending)).To(BeFalse()) },
		Entry("bare pods", traits{}, traits{}),
		Entry("of two Jobs", traits{of("a")}, traits{of("b")}),
		Entry("of two JobSets", traits{of("a"), labelled(jobSet, "x")}, traits{of("b"), labelled(jobSet, "y")}),
		Entry("of JobSets of one name in two namespaces", traits{of("a"), labelled(jobSet, "x")}, traits{of("b"), labelled(jobSet, "x"), elsewhere}),
		Entry("of a JobSet and a pod group of one name", traits{of("a"), labelled(jobSet, "x")}, traits{labelled(podGroup, "x")}),
		Entry("a leader and another leader's worker", traits{of("a"), labelled(leaderGroup, "x")}, traits{of("b"), labelled(leaderGroup, "y")}),
		Entry("of one JobSet, but the running one has finished", traits{of("a"), labelled(jobSet, "x"), Finished}, traits{of("b"), labelled(jobSet, "x")}),
		Entry("of one JobSet, but the pending one is new", traits{of("a"), labelled(jobSet, "x")}, traits{of("b"), labelled(jobSet, "x"), aged(time.Second)}),
	)
})
