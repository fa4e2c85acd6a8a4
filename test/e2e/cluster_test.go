package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// kubectl runs a command line whose words contain no spaces.
func kubectl(format string, args ...any) string {
	GinkgoHelper()
	output, err := local.Kubectl(ctx, nil, strings.Fields(fmt.Sprintf(format, args...))...)
	Expect(err).NotTo(HaveOccurred(), output)
	return output
}

func create(objects ...client.Object) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(kube.Create(ctx, object)).To(Succeed())
	}
}

// machine names a NodeClaim and its Node.
type machine struct{ claim, node, zone string }

func claimsOf(machines ...machine) []string {
	return lo.Map(machines, func(m machine, _ int) string { return m.claim })
}

func claims() []v1.NodeClaim {
	GinkgoHelper()
	list := &v1.NodeClaimList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return list.Items
}

// settled waits until the pool has exactly that many NodeClaims, all initialized and none deleted.
func settled(pool string, count int) []machine {
	GinkgoHelper()
	var machines []machine
	Eventually(func(g Gomega) {
		machines = nil
		for _, claim := range claims() {
			if claim.Labels[v1.NodePoolLabelKey] == pool {
				g.Expect(claim.DeletionTimestamp.IsZero()).To(BeTrue(), "%s is still draining", claim.Name)
				g.Expect(inventory.IsTrue(&claim, v1.ConditionTypeInitialized)).To(BeTrue(), "%s is still starting", claim.Name)
				machines = append(machines, machine{claim: claim.Name, node: claim.Status.NodeName, zone: claim.Labels[corev1.LabelTopologyZone]})
			}
		}
		g.Expect(machines).To(HaveLen(count))
	}).Should(Succeed())
	return machines
}

// staticPool creates a static pool named pool and waits for its nodes.
func staticPool(replicas int, options ...PoolOption) []machine {
	GinkgoHelper()
	// A large pool grows in steps, to leave the other specs their share of the machine.
	const step = 10
	size := min(step, replicas)
	create(Pool("pool", append(options, Replicas(size))...))
	for size < replicas {
		settled("pool", size)
		size = min(size+step, replicas)
		edit("pool", Replicas(size))
	}
	return settled("pool", replicas)
}

// place starts a bare pod on a machine, past the scheduler.
func place(m machine, options ...PodOption) *corev1.Pod {
	GinkgoHelper()
	pod := Pod(options...)
	pod.GenerateName, pod.Spec.NodeName = "pod-", m.node
	create(pod)
	return pod
}

func pods(opts ...client.ListOption) []corev1.Pod {
	GinkgoHelper()
	list := &corev1.PodList{}
	Expect(kube.List(ctx, list, opts...)).To(Succeed())
	return list.Items
}

// events returns a function that lists the events of one reason as "Kind/name: message".
func events(reason string) func() []string {
	return func() []string {
		GinkgoHelper()
		list := &corev1.EventList{}
		Expect(kube.List(ctx, list, client.MatchingFields{"reason": reason})).To(Succeed())
		return lo.Map(list.Items, func(e corev1.Event, _ int) string {
			return fmt.Sprintf("%s/%s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Message)
		})
	}
}

// edit changes a NodePool in one write.
func edit(name string, options ...PoolOption) {
	GinkgoHelper()
	pool := &v1.NodePool{}
	Expect(kube.Get(ctx, client.ObjectKey{Name: name}, pool)).To(Succeed())
	before := pool.DeepCopy()
	for _, option := range options {
		option(pool)
	}
	Expect(kube.Patch(ctx, pool, client.MergeFrom(before))).To(Succeed())
}

// dynamicPool creates a pool with nodes that no pod has asked for. A budget of 0 keeps them until the spec edits it.
func dynamicPool(name string, size int, options ...PoolOption) []machine {
	GinkgoHelper()
	pool := Pool(name, append(options, Budget("0"))...)
	create(pool)
	for range size {
		claim := scheduling.NewNodeClaimTemplate(pool).ToNodeClaim()
		// A dynamic pool's instance types come from the scheduler.
		claim.Spec.Requirements = pool.Spec.Template.Spec.Requirements
		create(claim)
	}
	return settled(name, size)
}

// admissionOf returns a function that reads the awaiting-completion taint.
func admissionOf(m machine) func() inventory.TaintMode {
	return func() inventory.TaintMode {
		GinkgoHelper()
		node := &corev1.Node{}
		Expect(kube.Get(ctx, client.ObjectKey{Name: m.node}, node)).To(Succeed())
		mode, _ := inventory.TaintModeOf(node)
		return mode
	}
}

// nodesThatAre names the Nodes with that taint.
func nodesThatAre(want inventory.TaintMode) []string {
	GinkgoHelper()
	list := &corev1.NodeList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return lo.FilterMap(list.Items, func(node corev1.Node, _ int) (string, bool) {
		mode, _ := inventory.TaintModeOf(&node)
		return node.Name, mode == want
	})
}

// expectGone waits until the machines' NodeClaims no longer exist.
func expectGone(machines ...machine) {
	GinkgoHelper()
	Eventually(claims).ShouldNot(ContainElement(HaveField("Name", BeElementOf(claimsOf(machines...)))))
}
