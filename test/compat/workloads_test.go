package compat

import (
	"context"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var onCompletion = Annotated("karpenter.sh/safe-to-evict", "on-completion")

// startJob runs a Job's pod on the machine until endJob. A pod with an owner fills more of the plugin's JSON than a bare one.
func (m machine) startJob(options ...PodOption) *corev1.Pod {
	GinkgoHelper()
	pod := Pod(options...)
	pod.Spec.NodeName, pod.Spec.RestartPolicy = m.node, corev1.RestartPolicyNever
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "job-"},
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)),
			Template:     corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: pod.Spec},
		},
	}
	create(job)
	return runningPod(client.MatchingLabels{batchv1.JobNameLabel: job.Name})
}

// startDaemonSet runs one on the pool's only node. It tolerates none of the extension's taints.
func startDaemonSet(pool string) {
	GinkgoHelper()
	labels, spec := map[string]string{"app": pool}, Pod().Spec
	spec.NodeSelector = map[string]string{v1.NodePoolLabelKey: pool}
	create(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: pool},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	})
	runningPod(labels)
}

func runningPod(labels client.MatchingLabels) *corev1.Pod {
	GinkgoHelper()
	list := &corev1.PodList{}
	Eventually(func() ([]corev1.Pod, error) {
		err := kube.List(ctx, list, labels)
		return list.Items, err
	}).WithPolling(50 * time.Millisecond).Should(ConsistOf(HaveField("Status.Phase", corev1.PodRunning)))
	return &list.Items[0]
}

// endJob lets the pod succeed. It must have been left alone until now.
func endJob(pod *corev1.Pod) {
	GinkgoHelper()
	Expect(kube.Get(ctx, client.ObjectKeyFromObject(pod), pod)).To(Succeed())
	Expect(pod.DeletionTimestamp).To(BeNil())
	kubectl("annotate pod %s sim.karpenter.sh/run-time=0s", pod.Name)
}

// watchEviction returns a function that says when the pod's deletion was first seen, or the zero time.
func watchEviction(pod *corev1.Pod) func() time.Time {
	GinkgoHelper()
	var (
		mu sync.Mutex
		at time.Time
	)
	watching, stop := context.WithCancel(ctx)
	DeferCleanup(stop)
	Expect(watch.Start(watching, lo.Must(local.RESTConfig()), func(seen client.Object, gone bool) {
		mu.Lock()
		defer mu.Unlock()
		if seen.GetUID() == pod.UID && at.IsZero() && (gone || seen.GetDeletionTimestamp() != nil) {
			at = time.Now()
		}
	}, &corev1.Pod{})).Error().NotTo(HaveOccurred())
	return func() time.Time {
		mu.Lock()
		defer mu.Unlock()
		return at
	}
}

// intoRack makes the machines one group of a pool with the option ByRack.
func intoRack(machines ...machine) {
	GinkgoHelper()
	kubectl("label nodeclaim %s %s=a", strings.Join(lo.Map(machines, func(m machine, _ int) string { return m.claim }), " "), RackLabel)
}
