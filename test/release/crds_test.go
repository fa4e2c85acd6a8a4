package release

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/crds"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

func recordRights() []string {
	return lo.Map([]string{
		"get noderemovals", "list noderemovals", "create noderemovals", "update noderemovals", "delete noderemovals",
		"list disruptionpauses", "watch disruptionpauses", "delete disruptionpauses", "patch disruptionpauses/status",
	}, func(right string, _ int) string { return right + "." + v1alpha1.Group })
}

func leaseRights(a presence.Announcement) []string {
	return []string{"create leases.coordination.k8s.io " + a.Name(), "patch leases.coordination.k8s.io " + a.Name()}
}

func extensionOf(group string) presence.Announcement {
	return presence.Announcement{Controller: presence.Extension, NodeClasses: []metav1.GroupKind{{Group: group}}}
}

func renderChart(ctx context.Context, chart, values string) string {
	GinkgoHelper()
	return lo.Must(tool(ctx, tools.EnsureHelm, "template", "charts/"+chart, "--namespace=ops", "--set="+values))
}

var _ = DescribeTable("A chart has the CRDs of pkg/apis/crds as templates that outlast it, and grants their use", func(ctx context.Context, chart string) {
	crdsWith := func(values string) []*apiextensionsv1.CustomResourceDefinition {
		return objectsIn[*apiextensionsv1.CustomResourceDefinition](renderChart(ctx, chart, values), "CustomResourceDefinition")
	}
	rendered := crdsWith("")
	Expect(rendered).To(HaveLen(len(crds.All())))
	for _, crd := range crds.All() {
		Expect(rendered).To(ContainElement(And(
			HaveField("Spec", crd.Spec), HaveField("Annotations", HaveKeyWithValue("helm.sh/resource-policy", "keep")),
		)))
	}
	Expect(crdsWith("installCRDs=null")).To(Equal(rendered), "an upgrade can reuse values that lack it")
	Expect(crdsWith("installCRDs=false")).To(BeEmpty())
	Expect(rightsIn(objectIn[rbacv1.ClusterRole](renderChart(ctx, chart, ""), "ClusterRole").Rules)).To(ContainElements(recordRights()))
}, Entry(nil, "karpenter-kwok"), Entry(nil, "scaledown-addons"), Entry(nil, "scaledown-companion"))

var _ = DescribeTable("A chart grants the extension its own Lease and no other", func(ctx context.Context, chart, values, group string) {
	Expect(roleRightsIn(renderChart(ctx, chart, values), presence.Namespace)).To(ConsistOf(leaseRights(extensionOf(group))))
},
	Entry(nil, "karpenter-kwok", "", "karpenter.kwok.sh"),
	Entry(nil, "scaledown-addons", "rbac.nodeClassGroups={karpenter.example.com}", "karpenter.example.com"),
)

var _ = DescribeTable("The add-on chart grants the known providers' Leases by name", func(ctx context.Context, values string) {
	Expect(roleRightsIn(renderChart(ctx, "scaledown-addons", values), presence.Namespace)).
		To(And(HaveLen(2), HaveEach(ContainSubstring(" "+extensionOf("karpenter.k8s.aws").Name()+" "))))
}, Entry("by default", ""), Entry("after an upgrade that reuses older values", "rbac.nodeClassGroups=null"))
