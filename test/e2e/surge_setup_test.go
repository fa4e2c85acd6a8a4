package e2e

import (
	"fmt"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	surgeFlag    = "--surge-before-evicting"
	startTimeKey = StartTimeKey
)

// longSurge leaves a spec to "make conformance-surge".
var longSurge = Label("long", "surge")

var slowStart = Annotated(startTimeKey, "15s")

func waitingAtMost(wait time.Duration) PoolOption {
	return Key(apis.MaxSurgeWaitAnnotationKey, wait.String())
}

// service follows the endpoints of a Service in front of a Deployment.
type service struct {
	name string
	// first is the pod that the Deployment began with.
	first corev1.Pod

	mu sync.Mutex
	// ready counts the ready endpoints of each EndpointSlice.
	ready  map[string]int
	served bool
	gaps   int
}

// serve starts a Deployment of one replica whose pods take 15 seconds to start, under a budget unless the form is nil.
func serve(name string, form PDBForm, options ...PodOption) *service {
	GinkgoHelper()
	return serveAs(deployment(name, 1, append([]PodOption{slowStart}, options...)...), form)
}

func serveAs(d *appsv1.Deployment, form PDBForm) *service {
	GinkgoHelper()
	s := &service{name: d.Name, ready: map[string]int{}}
	follow(&discoveryv1.EndpointSlice{}, s.observe)
	create(d)
	createForSpec(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name},
		Spec:       corev1.ServiceSpec{Selector: d.Spec.Selector.MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	if form != nil {
		create(SinglePDB(d.Name, form))
	}
	expectRunning(d.Name, int(*d.Spec.Replicas))
	s.first = podsOf(d.Name)()[0]
	// Only the successors need to be slow.
	for _, pod := range podsOf(d.Name)() {
		kubectl("annotate pod %s --overwrite %s=0s", pod.Name, startTimeKey)
	}
	Eventually(s.Ready).Should(BeEquivalentTo(*d.Spec.Replicas))
	return s
}

// createForSpec is for the kinds that Wipe leaves.
func createForSpec(object client.Object) {
	GinkgoHelper()
	create(object)
	DeferCleanup(func() { Expect(client.IgnoreNotFound(kube.Delete(ctx, object))).To(Succeed()) })
}

func (s *service) observe(object client.Object, gone bool) {
	if object.GetLabels()[discoveryv1.LabelServiceName] != s.name {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready[object.GetName()] = lo.CountBy(object.(*discoveryv1.EndpointSlice).Endpoints, func(e discoveryv1.Endpoint) bool {
		return !gone && lo.FromPtr(e.Conditions.Ready)
	})
	serving := lo.Sum(lo.Values(s.ready)) > 0
	if s.served && !serving {
		s.gaps++
	}
	s.served = serving
}

// Ready counts the ready endpoints.
func (s *service) Ready() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return lo.Sum(lo.Values(s.ready))
}

// Gaps counts the times that the Service has lost its last ready endpoint.
func (s *service) Gaps() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gaps
}

func (s *service) host(among []machine) machine {
	return lo.Must(lo.Find(among, func(m machine) bool { return m.node == s.first.Spec.NodeName }))
}

// successor waits until the first pod has been released and another has been made, and returns that.
func (s *service) successor() corev1.Pod {
	GinkgoHelper()
	var others []corev1.Pod
	Eventually(func(g Gomega) {
		var released []corev1.Pod
		released, others = lo.FilterReject(podsOf(s.name)(), func(pod corev1.Pod, _ int) bool { return marks.IsReleased(&pod) })
		g.Expect(released).To(HaveLen(1))
		g.Expect(others).To(ConsistOf(HaveField("Spec.NodeName", Not(BeEmpty()))))
	}).WithPolling(200 * time.Millisecond).Should(Succeed())
	return others[0]
}

// failSuccessor keeps it from ever becoming Ready.
func (s *service) failSuccessor() {
	GinkgoHelper()
	kubectl("label pod %s %s=unhealthy", s.successor().Name, stageLabel)
}

// expectWhole waits until the Deployment has just so many pods, all Ready and its own, and there must have been no gap.
func (s *service) expectWhole(replicas int) {
	GinkgoHelper()
	s.expectOwned(replicas)
	Eventually(s.Ready).Should(Equal(replicas))
	Expect(s.Gaps()).To(BeZero(), "%s had no ready endpoint", s.name)
}

func (s *service) expectOwned(replicas int) {
	GinkgoHelper()
	Eventually(podsOf(s.name)).Should(And(HaveLen(replicas), HaveEach(And(
		beRunning, HaveField("Labels", HaveKey(appsv1.DefaultDeploymentUniqueLabelKey)),
		HaveField("Annotations", Not(HaveKey(marks.SurgeReleasedAnnotationKey))),
		HaveField("OwnerReferences", ConsistOf(HaveField("Controller", HaveValue(BeTrue())))),
	))))
}

// expectUnmoved is expectWhole with the first pod alone.
func (s *service) expectUnmoved() {
	GinkgoHelper()
	s.expectWhole(1)
	Expect(podsOf(s.name)()).To(ConsistOf(HaveField("UID", s.first.UID)))
}

func surgesCounted() []string {
	GinkgoHelper()
	return lo.FilterMap(strings.Split(scrape(), "\n"), func(line string, _ int) (string, bool) {
		// Each outcome has its series from the start.
		count, found := strings.CutPrefix(line, `karpenter_scaledown_surges_total{nodepool="pool",outcome=`)
		return count, found && !strings.HasSuffix(count, "} 0")
	})
}

func counted(outcome string, surges int) string { return fmt.Sprintf("%q} %d", outcome, surges) }
