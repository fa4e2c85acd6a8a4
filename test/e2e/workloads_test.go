package e2e

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const runTimeKey = RunTimeKey

func lasting(runTime time.Duration) PodOption { return Annotated(runTimeKey, runTime.String()) }

func on(m machine) PodOption { return func(pod *corev1.Pod) { pod.Spec.NodeName = m.node } }

func inPool(name string) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{v1.NodePoolLabelKey: name} }
}

// job is a real Job, which fails if it loses a pod.
type job struct{ *batchv1.Job }

func newJob(options ...PodOption) job { return job{JobOf(options...)} }

// startJob runs a Job of one pod, which lasts until the spec ends it.
func startJob(options ...PodOption) job {
	GinkgoHelper()
	j := newJob(options...)
	create(j.Job)
	Eventually(j.pods).WithPolling(100 * time.Millisecond).Should(ConsistOf(beRunning))
	return j
}

var beRunning = And(HaveField("Status.Phase", corev1.PodRunning), HaveField("DeletionTimestamp", BeNil()))

func (j job) pods() []corev1.Pod { return pods(client.MatchingLabels{batchv1.JobNameLabel: j.Name}) }

func (j job) status() batchv1.JobStatus {
	GinkgoHelper()
	stored := &batchv1.Job{}
	Expect(kube.Get(ctx, client.ObjectKeyFromObject(j.Job), stored)).To(Succeed())
	return stored.Status
}

// succeed ends the Job's pod, which must have been left alone until now.
func (j job) succeed() {
	GinkgoHelper()
	running := j.pods()
	Expect(running).To(ConsistOf(beRunning))
	if local.Stock.Path == "" {
		Expect(running[0].Annotations).NotTo(HaveKey("karpenter.sh/do-not-disrupt"))
	}
	pod := running[0].DeepCopy()
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, runTimeKey, "0s")
	Expect(kube.Patch(ctx, pod, client.MergeFrom(&running[0]))).To(Succeed())
	Eventually(j.status).Should(And(HaveField("Succeeded", BeEquivalentTo(1)), HaveField("Failed", BeZero())))
}

var deployment = DeploymentOf

// podsOf returns a function that lists an app's pods.
func podsOf(app string) func() []corev1.Pod {
	return func() []corev1.Pod { return pods(client.MatchingLabels{"app": app}) }
}
