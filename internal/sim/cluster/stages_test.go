package cluster

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Stages", Ordered, ContinueOnFailure, func() {
	const phase = "{.status.phase}"
	var node string
	podSpec := func() string {
		return fmt.Sprintf("{nodeName: %s, restartPolicy: Never, containers: [{name: app, image: app}]}", node)
	}
	runPod := func(name, metadata string) {
		GinkgoHelper()
		apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: %s}", name, metadata, podSpec()))
		Eventually(field("{.status.startTime}", "pod", name)).ShouldNot(BeEmpty())
	}

	BeforeAll(func() {
		apply(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: static}
spec:
  replicas: 1
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}]
`)
		Eventually(field("{.items[*].metadata.name}", "nodes", "-l=karpenter.sh/initialized=true")).ShouldNot(BeEmpty())
		node = kubectl("get", "nodes", "-o=jsonpath={.items[0].metadata.name}")
	})

	It("keeps the resources that the provider gave a node", func() {
		given := kubectl("get", "nodeclaims", "-o=jsonpath={.items[0].status.allocatable.cpu}")
		Expect(given).NotTo(BeEmpty())
		Expect(field("{.status.allocatable.cpu}", "node", node)()).To(Equal(given))
	})

	It("holds a node NotReady while it is labelled, and keeps others' conditions", func() {
		kubectl("patch", "node", node, "--subresource=status", `-p={"status":{"conditions":[{"type":"DisruptionBlocked","status":"True"}]}}`)
		kubectl("label", "node", node, "kwok.x-k8s.io/stage=not-ready")
		Eventually(field(condition("Ready"), "node", node)).Should(Equal("False"))
		Consistently(field(condition("Ready"), "node", node), "500ms").Should(Equal("False"))
		kubectl("label", "node", node, "kwok.x-k8s.io/stage-")
		Eventually(field(condition("Ready"), "node", node)).Should(Equal("True"))
		Expect(field(condition("DisruptionBlocked"), "node", node)()).To(Equal("True"))
	})

	It("runs a pod until it is given a run time", func() {
		runPod("endless", "")
		Consistently(field(phase+condition("Ready"), "pod", "endless"), "500ms").Should(Equal("RunningTrue"))
		kubectl("annotate", "pod", "endless", "sim.karpenter.sh/run-time=0s")
		Eventually(field(phase, "pod", "endless")).Should(Equal("Succeeded"))
	})

	It("ends a pod after its run time, however often it changes", func() {
		start, changes := time.Now(), 0
		runPod("timed", "annotations: {sim.karpenter.sh/run-time: 0m2s}")
		Eventually(func() (string, error) {
			changes++
			kubectl("annotate", "--overwrite", "pod", "timed", fmt.Sprint("changes=", changes))
			return field(phase, "pod", "timed")()
		}).Should(Equal("Succeeded"))
		Expect(time.Since(start)).To(BeNumerically(">=", 2*time.Second))
	})

	It("keeps an unhealthy pod unready until the label goes", func() {
		runPod("sick", "labels: {kwok.x-k8s.io/stage: unhealthy}")
		Expect(field(phase+condition("Ready"), "pod", "sick")()).To(Equal("RunningFalse"))
		kubectl("label", "pod", "sick", "kwok.x-k8s.io/stage-")
		Eventually(field(condition("Ready"), "pod", "sick")).Should(Equal("True"))
	})

	It("keeps a pod unready for its start time, however often it changes, and ready after that", func() {
		start, changes := time.Now(), 0
		runPod("starting", "annotations: {sim.karpenter.sh/start-time: 0m3s}")
		Eventually(func() (string, error) {
			changes++
			kubectl("annotate", "--overwrite", "pod", "starting", fmt.Sprint("changes=", changes))
			return field(phase+condition("Ready"), "pod", "starting")()
		}).Should(Equal("RunningTrue"))
		Expect(time.Since(start)).To(BeNumerically(">=", 3*time.Second))
		kubectl("annotate", "--overwrite", "pod", "starting", "sim.karpenter.sh/start-time=1h")
		Consistently(field(condition("Ready"), "pod", "starting"), "1s").Should(Equal("True"))
	})

	It("ignores a start time that is no duration", func() {
		runPod("mistyped", "annotations: {sim.karpenter.sh/start-time: 1hour}")
		Eventually(field(condition("Ready"), "pod", "mistyped")).Should(Equal("True"))
	})

	It("lists a pod among a Service's endpoints, as ready once it has started", func() {
		kubectl("create", "service", "clusterip", "served", "--tcp=80")
		runPod("served", "labels: {app: served}, annotations: {sim.karpenter.sh/start-time: 1h}")
		address := kubectl("get", "pod", "served", "-o=jsonpath={.status.podIP}")
		endpoints := field("{.items[*].endpoints[*].addresses[*]} {.items[*].endpoints[*].conditions.ready}", "endpointslices", "-l=kubernetes.io/service-name=served")
		Eventually(endpoints).Should(Equal(address + " false"))
		kubectl("annotate", "pod", "served", "sim.karpenter.sh/start-time-")
		Eventually(endpoints).Should(Equal(address + " true"))
	})

	It("removes a deleted pod after its delay", func() {
		runPod("slow", "annotations: {pod-delete.stage.kwok.x-k8s.io/delay: 2s}")
		start := time.Now()
		kubectl("delete", "pod", "slow", "--timeout=25s")
		Expect(time.Since(start)).To(BeNumerically(">=", 2*time.Second))
	})

	It("lets a Job count an evicted pod as failed", func(ctx SpecContext) {
		apply(fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {backoffLimit: 0, template: {spec: %s}}}", podSpec()))
		Eventually(field("{.items[*].status.phase}", "pods", "-l=job-name=work")).Should(Equal("Running"))
		pod := kubectl("get", "pods", "-l=job-name=work", "-o=jsonpath={.items[0].metadata.name}")
		eviction := fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, pod)
		Expect(shared.Kubectl(ctx, strings.NewReader(eviction), "create", "--raw=/api/v1/namespaces/default/pods/"+pod+"/eviction", "-f=-")).
			To(ContainSubstring("Success"))
		Eventually(field("{.status.failed}", "job", "work")).Should(Equal("1"))
		Eventually(field(phase, "pod", pod)).Should(BeEmpty())
	})

	It("schedules a DaemonSet's pod, which a PodDisruptionBudget counts as healthy", func() {
		apply(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: app, image: app}]}
`)
		kubectl("create", "pdb", "agent", "--selector=app=agent", "--min-available=1")
		Eventually(field("{.status.currentHealthy}", "pdb", "agent")).Should(Equal("1"))
	})
})
