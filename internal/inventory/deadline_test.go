package inventory_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A pod that started an hour ago is stuck", func() {
	failing := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	justEnded := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(Now)}}

	DescribeTable("ten minutes after", func(initial, main corev1.ContainerState, want time.Time) {
		pod := Pod()
		pod.Status.StartTime = new(metav1.NewTime(Now.Add(-time.Hour)))
		pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: initial}}, []corev1.ContainerStatus{{State: main}}
		Expect(inventory.StuckOn(pod, NewMachine("pool", "a").Node).Deadline).To(Equal(want))
	},
		Entry("its start, where an init container fails", failing, waiting, Now.Add(-50*time.Minute)),
		Entry("its init container ended, where the main one fails", justEnded, failing, Now.Add(10*time.Minute)),
		Entry("no time, where only a sidecar fails", failing, running, time.Time{}),
		Entry("no time, where nothing fails", running, waiting, time.Time{}),
	)
})
