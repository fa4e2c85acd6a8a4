package compare

import (
	"io"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// event is what a watch delivers at some second.
type event struct {
	second  int64
	object  client.Object
	deleted bool
}

func seen(second int64, object client.Object) event { return event{second: second, object: object} }

func gone(second int64, object client.Object) event {
	return event{second: second, object: object, deleted: true}
}

func replay(window span, events ...event) Figures {
	r := newRecorder()
	for _, e := range events {
		r.record(e.object, e.deleted, at(e.second))
	}
	return r.timeline().measure(window)
}

func deployment(app string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(app)},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
	}
}

// replica is a ready pod of the Deployment web, until it is changed.
func replica(uid types.UID, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			UID: uid, Labels: map[string]string{"app": "web", appsv1.DefaultDeploymentUniqueLabelKey: "1"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func unready(pod *corev1.Pod)   { pod.Status.Conditions[0].Status = corev1.ConditionFalse }
func pending(pod *corev1.Pod)   { pod.Status = corev1.PodStatus{Phase: corev1.PodPending} }
func ofAPI(pod *corev1.Pod)     { pod.Labels["app"] = "api" }
func elsewhere(pod *corev1.Pod) { pod.Namespace = "other" }

func evicted(pod *corev1.Pod) {
	pod.DeletionTimestamp = &metav1.Time{Time: at(1)}
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
}

func released(pod *corev1.Pod) {
	delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	pod.OwnerReferences[0].Controller = new(false)
}

var _ = Describe("The seconds without a ready replica", func() {
	window := during(100, 200)
	deleting := deployment("web", 1)
	deleting.DeletionTimestamp = &metav1.Time{Time: at(1)}

	DescribeTable("of a Deployment that had a ready pod", func(seconds int, events ...event) {
		setup := []event{seen(1, deployment("web", 1)), seen(2, replica("old"))}
		Expect(replay(window, append(setup, events...)...).SecondsWithoutReadyReplica).To(BeNumerically("==", seconds))
	},
		Entry("run from an eviction until the successor is ready", 15,
			seen(110, replica("old", evicted)), seen(111, replica("new", unready)), gone(120, replica("old", evicted)), seen(125, replica("new"))),
		Entry("are none while a released pod serves", 0,
			seen(110, replica("old", released)), seen(111, replica("new", unready)), seen(125, replica("new")), seen(126, replica("old", released, evicted))),
		Entry("begin if a released pod is evicted too early", 5,
			seen(110, replica("old", released)), seen(120, replica("old", released, evicted)), seen(125, replica("new"))),
		Entry("are none while one of two replicas is ready", 0, seen(3, deployment("web", 2)), seen(4, replica("second")), gone(110, replica("old"))),
		Entry("add up", 3, seen(110, replica("old", unready)), seen(111, replica("old")), seen(120, replica("old", unready)), seen(122, replica("old"))),
		Entry("are cut to the window", 100, gone(50, replica("old"))),
		Entry("begin when the pod stops matching", 90, seen(110, replica("old", ofAPI))),
		Entry("go on beside a pod of another namespace", 90, gone(110, replica("old")), seen(120, replica("new", elsewhere))),
		Entry("pause while it wants no replica", 15, gone(110, replica("old")), seen(120, deployment("web", 0)), seen(195, deployment("web", 1))),
		Entry("end when its deletion begins", 10, gone(110, replica("old")), seen(120, deleting)),
		Entry("end when it is gone", 10, gone(110, replica("old")), gone(120, deployment("web", 1))),
		Entry("leave out another's first start", 0, seen(110, deployment("api", 1)), seen(111, replica("api", ofAPI, unready)), seen(125, replica("api", ofAPI))),
		Entry("are summed with another's, whose pod was heard of first", 170,
			seen(3, replica("api", ofAPI)), seen(4, deployment("api", 1)), gone(110, replica("old")), gone(120, replica("api", ofAPI))),
	)

	It("are in the table, the page and the JSON", func() {
		result := Result{Stock: Outcome{Figures: Figures{SecondsWithoutReadyReplica: 320.5}}}
		written := func(write func(io.Writer) error) string {
			var out strings.Builder
			Expect(write(&out)).To(Succeed())
			return out.String()
		}
		Expect(written(result.WriteTable)).To(MatchRegexp(`Seconds without a ready replica +320.5 +0.0 +0.00\n`))
		Expect(written(result.WriteHTML)).To(ContainSubstring("Seconds without a ready replica</th><td>320.5</td><td>0.0</td>"))
		Expect(written(result.WriteJSON)).To(MatchRegexp(`(?s)"secondsWithoutReadyReplica": 320.5,.*"secondsWithoutReadyReplica": 0,`))
	})
})

var _ = DescribeTable("A released pod and its successor count as one pod that restarted once", func(first *corev1.Pod) {
	Expect(replay(during(100, 200),
		seen(1, first), seen(110, replica("old", released)), seen(111, replica("new", pending)), seen(113, replica("new", unready)),
		seen(128, replica("new")), seen(129, replica("old", released, evicted)), gone(130, replica("old", released, evicted)),
	)).To(And(HaveField("Evictions", 1), HaveField("RestartsPerPod", 1.0), HaveField("PodWait", Wait{Pods: 1, P50Seconds: 2, P99Seconds: 2})))
},
	Entry("first seen with its controller", replica("old")),
	Entry("first seen after its release", replica("old", released)),
)
