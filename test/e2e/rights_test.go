package e2e

import (
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// startKarpenterWithout starts a controller that may do everything but read one resource of the group apps. The
// function that it returns grants that too.
func startKarpenterWithout(resource string, flags ...string) (grant func()) {
	GinkgoHelper()
	prepareCluster()
	all, name := []string{"*"}, metav1.ObjectMeta{Name: "without-" + resource}
	groups := lo.Map(strings.Fields(kubectl("api-versions")), func(version string, _ int) string {
		return strings.TrimSuffix(filepath.Dir(version), ".")
	})
	role := &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"apps"}, Resources: lo.Without([]string{"daemonsets", "deployments", "replicasets"}, resource), Verbs: all},
		{APIGroups: lo.Without(lo.Uniq(groups), "apps"), Resources: all, Verbs: all},
	}}
	createForSpec(role)
	createForSpec(&rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name.Name}},
	})
	limited := lo.Must(clientcmd.LoadFromFile(local.Kubeconfig()))
	for _, user := range limited.AuthInfos {
		user.Impersonate = name.Name
	}
	local.ControllerKubeconfig = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	DeferCleanup(func() { local.ControllerKubeconfig = "" })
	Expect(clientcmd.WriteToFile(*limited, local.ControllerKubeconfig)).To(Succeed())
	Expect(local.StartController(ctx, flags...)).To(Succeed())
	return func() {
		role.Rules[0].Resources = all
		Expect(kube.Update(ctx, role)).To(Succeed())
	}
}

var _ = DescribeTable("A missing right stops only surges, and only until it is granted", func(resource string) {
	grant := startKarpenterWithout(resource, surgeFlag)
	host := poolOf(dynamicKind, 1)
	api := serve("api", MinAvailable("1"), Surging)
	edit("pool", NewTemplate, Budget("100%"))

	By("removing an empty node of another pool")
	empty := dynamicPool("other", 1)
	edit("other", Budget("100%"))
	expectGone(empty...)

	By("naming the right")
	right := "list and watch " + resource + ".apps"
	expectBlocked(host[0], apis.ReasonPodDisruptionBudget, right)
	Eventually(events(apis.EventSurgeRefused)).Should(ContainElement(ContainSubstring(right)))
	Expect(kubectl("scaledown why %s", host[0].node)).To(And(ContainSubstring(right), Not(ContainSubstring("Nothing keeps"))))
	api.expectUnmoved()

	By("surging once it is granted")
	grant()
	expectMoved(host, api)
},
	Entry(nil, "replicasets"),
	Entry(nil, longSurge, "deployments"),
)
