package compat

import (
	"encoding/json"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	awaitingCompletion = "karpenter.sh/awaiting-completion"
	maxCompletionWait  = "karpenter.sh/max-completion-wait"
	surgeReleased      = "karpenter.sh/surge-released"
	surgeFlag          = "--surge-before-evicting"
	disruptionBlocked  = "DisruptionBlocked"
)

// machine names a NodeClaim and its Node.
type machine struct {
	claim, node string
	uid         types.UID
}

func claimsOf(pool string) []v1.NodeClaim {
	GinkgoHelper()
	list := &v1.NodeClaimList{}
	Expect(kube.List(ctx, list, client.MatchingLabels{v1.NodePoolLabelKey: pool})).To(Succeed())
	return list.Items
}

// machinesOf includes those that are starting or draining.
func machinesOf(pool string) []machine {
	GinkgoHelper()
	return lo.Map(claimsOf(pool), func(c v1.NodeClaim, _ int) machine {
		return machine{claim: c.Name, node: c.Status.NodeName, uid: c.UID}
	})
}

// initialized waits until the pool has that many nodes.
func initialized(pool string, count int) []machine {
	GinkgoHelper()
	Eventually(claimsOf).WithArguments(pool).Should(And(HaveLen(count), HaveEach(HaveField("Status.Conditions",
		ContainElement(And(HaveField("Type", v1.ConditionTypeInitialized), HaveField("Status", BeEquivalentTo("True"))))))))
	return machinesOf(pool)
}

func (m machine) getClaim() *v1.NodeClaim {
	GinkgoHelper()
	claim := &v1.NodeClaim{}
	Expect(kube.Get(ctx, client.ObjectKey{Name: m.claim}, claim)).To(Succeed())
	return claim
}

func (m machine) getNode() *corev1.Node {
	GinkgoHelper()
	node := &corev1.Node{}
	Expect(kube.Get(ctx, client.ObjectKey{Name: m.node}, node)).To(Succeed())
	return node
}

// condition returns the NodeClaim's DisruptionBlocked condition, or the zero value.
func (m machine) condition() status.Condition {
	GinkgoHelper()
	return lo.FindOrElse(m.getClaim().Status.Conditions, status.Condition{}, func(c status.Condition) bool { return c.Type == disruptionBlocked })
}

func taintOf(node *corev1.Node) corev1.Taint {
	return lo.FindOrElse(node.Spec.Taints, corev1.Taint{}, func(t corev1.Taint) bool { return t.Key == awaitingCompletion })
}

// closed accepts both ways to close a node: the NoSchedule taint, and the other one with a cordon, which lets DaemonSets in.
func (m machine) closed() bool {
	GinkgoHelper()
	node := m.getNode()
	effect := taintOf(node).Effect
	return effect == corev1.TaintEffectNoSchedule || effect == corev1.TaintEffectPreferNoSchedule && node.Spec.Unschedulable
}

// deadlineOf returns the time until which "why" says that the node waits for its on-completion pods.
func (c checkout) deadlineOf(m machine) time.Time {
	GinkgoHelper()
	type blocker struct {
		Reason string
		Until  time.Time
	}
	var answer struct {
		Nodes []struct{ Blockers []blocker }
	}
	Expect(json.Unmarshal([]byte(outputOf(run(c.scaledown("why %s -o json", m.node)))), &answer)).To(Succeed())
	Expect(answer.Nodes).To(HaveLen(1))
	return lo.FindOrElse(answer.Nodes[0].Blockers, blocker{}, func(b blocker) bool { return b.Reason == "AwaitingCompletion" }).Until
}

// records lists today's NodeRemovals of a pool.
func records(pool string) []v1alpha1.NodeRemoval {
	GinkgoHelper()
	list := &v1alpha1.NodeRemovalList{}
	Expect(kube.List(ctx, list, client.MatchingLabels{v1.NodePoolLabelKey: pool})).To(Succeed())
	return list.Items
}

// chosen reports whether the NodeClaim's removal has begun, or is over.
func (m machine) chosen() bool {
	GinkgoHelper()
	claim := &v1.NodeClaim{}
	err := kube.Get(ctx, client.ObjectKey{Name: m.claim}, claim)
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	return err != nil || claim.DeletionTimestamp != nil || claim.StatusConditions().IsTrue(v1.ConditionTypeDisruptionReason)
}
