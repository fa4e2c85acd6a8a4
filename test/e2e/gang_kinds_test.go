package e2e

import (
	"encoding/json"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const queueLabel = "kueue.x-k8s.io/queue-name"

// A gang is two pods, unless a spec says otherwise, that need one another. They have its name as their app.
type gang struct {
	name    string
	objects []client.Object
	// controllers are those that it needs.
	controllers []string
	// outcome is what kubectl gets, and the type of the condition that it has after success. A gang that serves until it
	// is deleted has neither.
	outcome, success string
}

// A gangKind builds a gang whose pods have the options.
type gangKind func(name string, options ...PodOption) gang

func asJSON(value any) string { return string(lo.Must(json.Marshal(value))) }

// fromYAML formats a manifest. The project does not import the types of these controllers.
func fromYAML(format string, args ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	lo.Must0(yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	return object
}

// createQueues gives Kueue a queue named "plain", and one named "placed" for which it picks the nodes of the pool itself.
func createQueues(cpus int) {
	GinkgoHelper()
	const head = "apiVersion: kueue.x-k8s.io/v1beta2\n"
	create(fromYAML(head+"kind: Topology\nmetadata: {name: hosts}\nspec: {levels: [{nodeLabel: %s}]}", corev1.LabelHostname),
		fromYAML(head+"kind: WorkloadPriorityClass\nmetadata: {name: urgent}\nvalue: 100"))
	for name, flavor := range map[string]string{"plain": "{}", "placed": "{topologyName: hosts, nodeLabels: {" + v1.NodePoolLabelKey + ": pool}}"} {
		create(fromYAML(head+"kind: ResourceFlavor\nmetadata: {name: %s}\nspec: %s", name, flavor), fromYAML(head+`
kind: ClusterQueue
metadata: {name: %[1]s}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: %[1]s, resources: [{name: cpu, nominalQuota: %[2]d}]}]}]`, name, cpus),
			fromYAML(head+"kind: LocalQueue\nmetadata: {namespace: default, name: %[1]s}\nspec: {clusterQueue: %[1]s}", name))
	}
}

func jobOf(name string, pods int, options ...PodOption) *batchv1.Job {
	j := newJob(append(slices.Clip(options), App(name))...).Job
	j.Name, j.Spec.Parallelism, j.Spec.Completions = name, new(int32(pods)), new(int32(pods))
	return j
}

func (g gang) labelled(key, value string) gang {
	g.objects[0].SetLabels(lo.Assign(g.objects[0].GetLabels(), map[string]string{key: value}))
	return g
}

func (g gang) annotated(key, value string) gang {
	g.objects[0].SetAnnotations(map[string]string{key: value})
	return g
}

func queuedJob(name string, options ...PodOption) gang {
	return gang{
		name: name, objects: []client.Object{jobOf(name, 2, options...)}, controllers: []string{kueue}, outcome: "job/" + name, success: "Complete",
	}.labelled(queueLabel, "plain")
}

// placedJob is placed by Kueue's topology-aware scheduling, which evicts it if it loses a node, even one whose pod has succeeded.
func placedJob(name string, options ...PodOption) gang {
	return queuedJob(name, options...).labelled(queueLabel, "placed")
}

// podGroup's pods have no owner.
func podGroup(name string, options ...PodOption) gang {
	g := gang{name: name, controllers: []string{kueue}, outcome: "workload/" + name, success: "Finished"}
	for range 2 {
		pod := Pod(append(slices.Clip(options), App(name), RestartingNever, Annotated("kueue.x-k8s.io/pod-group-total-count", "2"))...)
		pod.GenerateName, pod.Labels[queueLabel], pod.Labels["kueue.x-k8s.io/pod-group-name"] = name+"-", "plain", name
		g.objects = append(g.objects, pod)
	}
	return g
}

// jobSet has a Job for each pod. It fails if it loses one.
func jobSet(name string, options ...PodOption) gang {
	return jobSetOf(jobOf(name, 1, options...), jobOf(name, 1, options...))
}

// jobSetOf starts the workers once the driver is ready.
func jobSetOf(driver, workers *batchv1.Job) gang {
	return gang{name: driver.Name, controllers: []string{jobSets}, outcome: "jobset/" + driver.Name, success: "Completed", objects: []client.Object{fromYAML(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {namespace: default, name: %s}
spec:
  replicatedJobs:
    - {name: driver, template: {spec: %s}}
    - {name: workers, template: {spec: %s}, dependsOn: [{name: driver, status: Ready}]}`, driver.Name, asJSON(driver.Spec), asJSON(workers.Spec))}}
}

func queuedJobSet(name string, options ...PodOption) gang {
	g := jobSet(name, options...).labelled(queueLabel, "plain")
	g.controllers = append(g.controllers, kueue)
	return g
}

// leaderWorkerSet has one group, which is made anew if it loses a pod.
func leaderWorkerSet(name string, options ...PodOption) gang { return ledBy(name, options, options) }

// ledBy starts the worker once the leader is ready.
func ledBy(name string, leader, worker []PodOption) gang {
	podOf := func(options []PodOption) string {
		return asJSON(PodTemplate(append(slices.Clip(options), App(name))...))
	}
	return gang{name: name, controllers: []string{leaderWorkerSets}, objects: []client.Object{fromYAML(`
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {namespace: default, name: %s}
spec:
  startupPolicy: LeaderReady
  leaderWorkerTemplate: {size: 2, restartPolicy: RecreateGroupOnPodRestart, leaderTemplate: %s, workerTemplate: %s}`, name, podOf(leader), podOf(worker))}}
}

// startControllersOf starts what the gangs need, and queues with that many CPUs.
func startControllersOf(cpus int, gangs ...gang) {
	GinkgoHelper()
	names := lo.Uniq(lo.FlatMap(gangs, func(g gang, _ int) []string { return g.controllers }))
	startWorkloadControllers(names...)
	if slices.Contains(names, kueue) {
		createQueues(cpus)
	}
}

// running returns the gang's pods that run.
func (g gang) running() []corev1.Pod {
	return lo.Filter(podsOf(g.name)(), func(pod corev1.Pod, _ int) bool { return lo.Must(beRunning.Match(pod)) })
}

// start returns the pods once that many run.
func (g gang) start(count int) []corev1.Pod {
	GinkgoHelper()
	if g.objects[0].GetLabels()[queueLabel] == "placed" {
		// Kueue takes a node for lost unless its hostname is its name, which the KWOK provider does not see to.
		for _, claim := range claims() {
			kubectl("label --overwrite node %s %s=%[1]s", claim.Status.NodeName, corev1.LabelHostname)
		}
	}
	create(g.objects...)
	Eventually(g.running).Should(HaveLen(count))
	return g.running()
}

// beThePods tells pods from successors of the same name.
func beThePods(pods ...corev1.Pod) OmegaMatcher {
	return ConsistOf(lo.Map(pods, func(pod corev1.Pod, _ int) OmegaMatcher { return HaveField("UID", pod.UID) }))
}

func (g gang) serves() bool { return g.outcome == "" }

func letSucceed(pods ...corev1.Pod) {
	GinkgoHelper()
	for _, pod := range pods {
		kubectl("annotate pod %s %s=0s", pod.Name, runTimeKey)
	}
}

// finish ends the gang as its user would want: by success, or by deleting one that serves.
func (g gang) finish() {
	GinkgoHelper()
	if g.serves() {
		Expect(kube.Delete(ctx, g.objects[0])).To(Succeed())
		Eventually(podsOf(g.name)).Should(BeEmpty())
		return
	}
	letSucceed(g.running()...)
	Eventually(func() string {
		return kubectl(`get %s --output=jsonpath={.status.conditions[?(@.type==%q)].status}`, g.outcome, g.success)
	}).Should(Equal("True"))
}
