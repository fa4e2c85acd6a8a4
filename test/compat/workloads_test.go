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

func inPool(name string) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{v1.NodePoolLabelKey: name} }
}

func drift(pool string) {
	GinkgoHelper()
	kubectl(`patch nodepool %s --type=merge -p {"spec":{"template":{"metadata":{"labels":{"template":"new"}}}}}`, pool)
}

// startSurging runs a Deployment of one pod that asks for a surge, and returns that pod once it is Ready. The pod's
// successors take the given time to start.
func startSurging(pool string, startTime time.Duration) *corev1.Pod {
	GinkgoHelper()
	pod := Pod(App("web"), Surging, inPool(pool), Annotated("sim.karpenter.sh/start-time", startTime.String()))
	create(&appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
		},
	})
	pod = runningPod(pod.Labels)
	kubectl("annotate pod %s --overwrite sim.karpenter.sh/start-time=0s", pod.Name)
	Eventually(surgingPods).Should(ConsistOf(beReady))
	return pod
}

func surgingPods() []corev1.Pod {
	GinkgoHelper()
	list := &corev1.PodList{}
	Expect(kube.List(ctx, list, client.MatchingLabels{"app": "web"})).To(Succeed())
	return list.Items
}

var (
	beReady = And(HaveField("DeletionTimestamp", BeNil()),
		HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", corev1.ConditionTrue)))))
	// beOwned is true of a pod that has no trace of a release.
	beOwned = And(HaveField("Labels", HaveKey("pod-template-hash")), HaveField("Annotations", Not(HaveKey(surgeReleased))),
		HaveField("OwnerReferences", ConsistOf(And(HaveField("Kind", "ReplicaSet"), HaveField("Controller", HaveValue(BeTrue()))))))
)

// intoDomain gives the machine a value of RackLabel, for a pool that has that as its rollout-domain-label.
func (m machine) intoDomain(value string) {
	GinkgoHelper()
	kubectl("label nodeclaim/%s node/%s %s=%s", m.claim, m.node, RackLabel, value)
}
