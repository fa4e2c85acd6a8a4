package aws

import (
	"fmt"
	"path"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// kubectl runs a command line whose words contain no spaces.
func kubectl(format string, args ...any) string {
	GinkgoHelper()
	output, err := local.Kubectl(ctx, nil, strings.Fields(fmt.Sprintf(format, args...))...)
	Expect(err).NotTo(HaveOccurred(), output)
	return output
}

// selectImage creates or changes the EC2NodeClass. Instances of another image then drift.
func selectImage(image string) {
	GinkgoHelper()
	manifest := fmt.Sprintf(`
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: %s
  amiFamily: AL2023
  amiSelectorTerms: [{id: %s}]
  subnetSelectorTerms: [{id: %s}, {id: %s}]
  securityGroupSelectorTerms: [{id: %s}]
`, clusterName, image, ec2.subnets[0], ec2.subnets[1], ec2.securityGroup)
	output, err := local.Kubectl(ctx, strings.NewReader(manifest), "apply", "--server-side", "--filename=-")
	Expect(err).NotTo(HaveOccurred(), output)
}

// expectImageResolved keeps a spec from launching the image that the one before it left in the status.
func expectImageResolved() {
	GinkgoHelper()
	image := kubectl("get ec2nodeclass default -o=jsonpath={.spec.amiSelectorTerms[0].id}")
	Eventually(kubectl).WithArguments(`get ec2nodeclass default -o=jsonpath={.status.amis[0].id},{.status.conditions[?(@.type=="Ready")].status}`).
		Should(Equal(image + ",True"))
}

// createPool creates the pool named pool, by default of small on-demand instances in one zone that are never consolidated.
func createPool(options ...PoolOption) {
	GinkgoHelper()
	defaults := []PoolOption{Require(corev1.LabelInstanceTypeStable, small), Require(corev1.LabelTopologyZone, zoneA), ConsolidateAfter("Never")}
	pool := Pool("pool", append(defaults, options...)...)
	pool.Spec.Template.Spec.NodeClassRef = &v1.NodeClassReference{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass", Name: "default"}
	Expect(kube.Create(ctx, pool)).To(Succeed())
}

func editPool(options ...PoolOption) {
	GinkgoHelper()
	pool := &v1.NodePool{}
	Expect(kube.Get(ctx, client.ObjectKey{Name: "pool"}, pool)).To(Succeed())
	before := pool.DeepCopy()
	for _, option := range options {
		option(pool)
	}
	Expect(kube.Patch(ctx, pool, client.MergeFrom(before))).To(Succeed())
}

// claims returns the NodeClaims by the id of their instance, which is also the name of their Node.
func claims() map[string]*v1.NodeClaim {
	GinkgoHelper()
	list := &v1.NodeClaimList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return lo.FilterSliceToMap(list.Items, func(claim v1.NodeClaim) (string, *v1.NodeClaim, bool) {
		return path.Base(claim.Status.ProviderID), &claim, claim.Status.ProviderID != ""
	})
}

// settled waits until so many instances run, each with an initialized NodeClaim that is not deleted, and returns their ids.
func settled(count int) []string {
	GinkgoHelper()
	var ids []string
	Eventually(func(g Gomega) {
		all := claims()
		g.Expect(all).To(HaveLen(count))
		for id, claim := range all {
			g.Expect(claim.DeletionTimestamp.IsZero()).To(BeTrue(), "%s is still draining", id)
			g.Expect(inventory.IsTrue(claim, v1.ConditionTypeInitialized)).To(BeTrue(), "%s is still starting", id)
		}
		ids = lo.Map(ec2.Running(), func(i instance, _ int) string { return i.ID })
		g.Expect(ids).To(ConsistOf(lo.Keys(all)))
	}).Should(Succeed())
	return ids
}

func expectDraining(id string) {
	GinkgoHelper()
	Eventually(claims).Should(HaveKeyWithValue(id, HaveField("DeletionTimestamp", Not(BeNil()))))
}

// expectBlocked waits until the condition has that reason and all the phrases.
func expectBlocked(id string, reason apis.Reason, phrases ...string) {
	GinkgoHelper()
	matchers := lo.Map(phrases, func(phrase string, _ int) types.GomegaMatcher { return ContainSubstring(phrase) })
	Eventually(func(g Gomega) {
		claim := claims()[id]
		g.Expect(claim).NotTo(BeNil(), "%s has gone", id)
		g.Expect(inventory.Condition(claim, apis.ConditionTypeDisruptionBlocked)).To(And(
			Not(BeNil()), HaveField("Reason", string(reason)), HaveField("Message", And(matchers...))))
	}).Should(Succeed())
}

// taintOf returns a function that reads the awaiting-completion taint.
func taintOf(id string) func() (inventory.TaintMode, error) {
	return func() (inventory.TaintMode, error) {
		node := &corev1.Node{}
		err := kube.Get(ctx, client.ObjectKey{Name: id}, node)
		mode, _ := inventory.TaintModeOf(node)
		return mode, err
	}
}

// recordOf waits until the instance is in exactly one NodeRemoval that says Removed.
func recordOf(id string) v1alpha1.NodeRemoval {
	GinkgoHelper()
	var found []v1alpha1.NodeRemoval
	Eventually(func(g Gomega) {
		list := &v1alpha1.NodeRemovalList{}
		g.Expect(kube.List(ctx, list)).To(Succeed())
		g.Expect(list.Items).To(ContainElement(And(
			HaveField("Spec.Nodes", ContainElement(HaveField("Node", id))), HaveField("Status.Phase", v1alpha1.PhaseRemoved)), &found))
	}).Should(Succeed())
	Expect(found).To(HaveLen(1))
	return found[0]
}
