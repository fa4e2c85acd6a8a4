package aws

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// alone makes a pod too large to share a small instance with another like it.
var alone = CPU("1200m")

func on(id string) PodOption { return Selecting(corev1.LabelHostname, id) }

var beReady = And(
	HaveField("DeletionTimestamp", BeNil()),
	HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodReady), HaveField("Status", corev1.ConditionTrue)))),
)

func pods(opts ...client.ListOption) []corev1.Pod {
	GinkgoHelper()
	list := &corev1.PodList{}
	Expect(kube.List(ctx, list, opts...)).To(Succeed())
	return list.Items
}

// readyPods waits until the app has exactly so many pods, all Ready.
func readyPods(app string, count int) []corev1.Pod {
	GinkgoHelper()
	var found []corev1.Pod
	Eventually(func() []corev1.Pod {
		found = pods(client.MatchingLabels{"app": app})
		return found
	}).Should(And(HaveLen(count), HaveEach(beReady)))
	return found
}

// deploy creates a Deployment, and returns its pods once they are Ready.
func deploy(app string, replicas int, options ...PodOption) []corev1.Pod {
	GinkgoHelper()
	Expect(kube.Create(ctx, DeploymentOf(app, replicas, options...))).To(Succeed())
	return readyPods(app, replicas)
}

// job is an on-completion Job of one pod, which runs until the spec ends it.
type job struct {
	name, pod, instance string
}

func startJob(options ...PodOption) job {
	GinkgoHelper()
	j := JobOf(append(options, App("job"), OnCompletion)...)
	Expect(kube.Create(ctx, j)).To(Succeed())
	pod := readyPods("job", 1)[0]
	return job{name: j.Name, pod: pod.Name, instance: pod.Spec.NodeName}
}

func (j job) status() (batchv1.JobStatus, error) {
	stored := &batchv1.Job{}
	err := kube.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceDefault, Name: j.name}, stored)
	return stored.Status, err
}

// expectLeftAlone watches the job's pod and its instance for as long as core would need to remove them.
func (j job) expectLeftAlone() {
	GinkgoHelper()
	Consistently(func(g Gomega) {
		g.Expect(pods()).To(ContainElement(And(HaveField("Name", j.pod), beReady)))
		g.Expect(ec2.Terminated()).NotTo(ContainElement(j.instance))
	}).Should(Succeed())
}

// succeed ends the job, which must not have lost its pod.
func (j job) succeed() {
	GinkgoHelper()
	kubectl("annotate pod %s %s=0s", j.pod, RunTimeKey)
	Eventually(j.status).Should(And(HaveField("Succeeded", BeEquivalentTo(1)), HaveField("Failed", BeZero())))
}
