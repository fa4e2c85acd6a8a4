package integration

import (
	"context"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/rollout"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// freezeNode installs an admission policy that refuses every update of one Node, or of its status, with that message.
// It returns a function that takes the policy away.
func freezeNode(node *corev1.Node, resource, message string) (allow func()) {
	GinkgoHelper()
	name := metav1.ObjectMeta{Name: "freeze-" + node.Name}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{node.Name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "false", Message: message}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	create(policy, binding)
	try := func() error {
		empty := client.RawPatch(types.MergePatchType, []byte("{}"))
		if resource == "nodes/status" {
			return kube.Status().Patch(ctx, node.DeepCopy(), empty, client.DryRunAll)
		}
		return kube.Patch(ctx, node.DeepCopy(), empty, client.DryRunAll)
	}
	Eventually(try).ShouldNot(Succeed())
	allow = func() {
		Expect(client.IgnoreNotFound(kube.Delete(ctx, binding))).To(Succeed())
		Expect(client.IgnoreNotFound(kube.Delete(ctx, policy))).To(Succeed())
		Eventually(try).Should(Succeed())
	}
	DeferCleanup(allow)
	return allow
}

var _ = Describe("A write that the cluster refuses", func() {
	var logged *gbytes.Buffer
	linesWith := func(text string) []string {
		lines := strings.Split(string(logged.Contents()), "\n")
		return lo.Filter(lines, func(line string, _ int) bool { return strings.Contains(line, text) })
	}
	BeforeEach(func() {
		logged = gbytes.NewBuffer()
		ctx = log.IntoContext(ctx, funcr.New(func(_, line string) { _, _ = logged.Write([]byte(line + "\n")) }, funcr.Options{}))
	})

	It("is logged in each policy's own words and again later, blames no right, and stops no other node's condition", func() {
		a, b := NewMachine("pool", "a", DoNotDisrupt), NewMachine("pool", "b", DoNotDisrupt)
		create(Pool("pool"))
		join(a, b)
		freezeNode(a.Node, "nodes/status", "ask the platform team")
		freezeNode(b.Node, "nodes/status", "under audit")
		r := extended()
		r.explain()
		later := NewMachine("pool", "later", DoNotDisrupt)
		join(later)
		r.explain()
		Expect(mirrorOf(later).Reason).To(Equal("ScaleDownDisabledAnnotation"))

		clock.Step(10 * time.Minute)
		r.explain()
		Expect(linesWith("not mirroring")).To(ConsistOf(ContainSubstring("ask the platform team"), ContainSubstring("under audit")))
		Expect(linesWith("grant")).To(BeEmpty())
		clock.Step(time.Hour)
		r.explain()
		Expect(linesWith("under audit")).To(HaveLen(2))
	})

	DescribeTable("announces no deadline for a node that cannot be closed, and closes the others", func(kind PoolOption) {
		machines := Alike(2, "pool", "n", Working, Drifted)
		create(Pool("pool", kind, Budget("100%"), Key(apis.MaxCompletionWaitAnnotationKey, "2h")))
		join(machines...)
		allow := freezeNode(machines[0].Node, "nodes", "no foreign taints")
		r := extended()
		r.complete()
		Expect(tainted(inventory.Closed)).To(ConsistOf("n1"))
		Expect(published(apis.EventAwaitingCompletion)).NotTo(ContainElement(ContainSubstring("n0")))
		Expect(linesWith("not steering")).To(ConsistOf(And(ContainSubstring("no foreign taints"), Not(ContainSubstring("grant")))))

		allow()
		clock.Step(time.Minute)
		r.complete()
		Expect(tainted(inventory.Closed)).To(ConsistOf("n0", "n1"))
	}, Entry("for drift", Budget("100%")), Entry("for a scale-down", Replicas(0)))

	It("does not stall the other nodes' taints where it is taken but changes nothing", func() {
		create(Pool("pool", Budget("100%")))
		join(NewMachine("pool", "stripped", Working, Drifted))
		// A mutating webhook that takes our marks off has this effect.
		r := extendedOn(interceptor.NewClient(kube, interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, o client.Object, p client.Patch, opts ...client.PatchOption) error {
				if node, isNode := o.(*corev1.Node); isNode && node.Name == "stripped" {
					p = client.RawPatch(types.MergePatchType, []byte("{}"))
				}
				return c.Patch(ctx, o, p, opts...)
			},
		}))
		r.complete()
		join(NewMachine("pool", "later", Working, Drifted))
		r.complete()
		Expect(tainted(inventory.Closed)).To(ConsistOf("later"))
		Expect(linesWith("not steering")).To(ConsistOf(ContainSubstring("mutating")))
	})

	It("is tried again after a pause for the taint of a drifted node", func() {
		m := NewMachine("pool", "a", Drifted)
		create(Pool("pool"))
		join(m)
		allow := freezeNode(m.Node, "nodes", "no foreign taints")
		steerer := part[*rollout.Controller](extended(func(o *options.Options) { o.SteerFromDriftedNodes = true }))
		Expect(steerer.Reconcile(ctx)).To(HaveField("RequeueAfter", Not(BeZero())))
		Expect(linesWith("no foreign taints")).To(HaveLen(1))
		allow()
		Expect(steerer.Reconcile(ctx)).Error().NotTo(HaveOccurred())
		Expect(fresh(m.Node).Spec.Taints).To(BeEmpty())
		clock.Step(time.Minute)
		Expect(steerer.Reconcile(ctx)).Error().NotTo(HaveOccurred())
		Expect(fresh(m.Node).Spec.Taints).To(ConsistOf(HaveField("Key", apis.DriftedTaintKey)))
	})
})
