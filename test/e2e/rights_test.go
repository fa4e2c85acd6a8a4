package e2e

import (
	"fmt"
	"os"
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
	role := limitKarpenter(resource)
	Expect(local.StartController(ctx, flags...)).To(Succeed())
	return func() {
		role.Rules[0].Resources = []string{"*"}
		Expect(kube.Update(ctx, role)).To(Succeed())
	}
}

// limitKarpenter gives the next controller that role. Its first rule is for the group apps, and its second for the rest.
func limitKarpenter(resource string) *rbacv1.ClusterRole {
	GinkgoHelper()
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
	return role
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

var _ = It("A released pod does not outlive its version when surges and their rights are switched off", longSurge, func() {
	startKarpenter(surgeFlag)
	poolOf(dynamicKind, 1)
	web := serve("web", MinAvailable("1"), Surging)
	driftPool()
	web.failSuccessor()
	restartKarpenter(func() {
		edit("pool", Budget("0"))
		role := limitKarpenter("replicasets")
		role.Rules[1].APIGroups = lo.Without(role.Rules[1].APIGroups, "")
		role.Rules = append(role.Rules,
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch", "create", "delete"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes", "nodes/status", "events"}, Verbs: []string{"patch"}})
		Expect(kube.Update(ctx, role)).To(Succeed())
	})
	Consistently(webPods, loopTime).Should(ContainElement(web.first.UID))
	kubectl("rollout restart deployment web")
	Eventually(webPods).ShouldNot(ContainElement(web.first.UID))
	web.expectWhole(1)
	Expect(strings.Count(string(lo.Must(os.ReadFile(local.ControllerLog()))), `cannot patch resource \"pods\"`)).To(Equal(1))
})

var _ = DescribeTable("The upgrade that switches surges off keeps the right to hand pods back, and the next drops it", func(chart, role, value string) {
	startKarpenter()
	mayPatch := func(on bool) bool {
		mustHelm(fmt.Sprintf("upgrade --install undoing ../../charts/%s --set=installCRDs=false,%s=%t", chart, value, on))
		return strings.Contains(kubectl("get clusterrole %s -o jsonpath={.rules}", role), `"resources":["pods"],"verbs":["patch"]`)
	}
	DeferCleanup(mustHelm, "uninstall undoing")
	Expect([]bool{mayPatch(false), mayPatch(true), mayPatch(false), mayPatch(false)}).To(Equal([]bool{false, true, true, false}))
},
	Entry(nil, "scaledown-addons", "undoing-node-conditions", "rbac.surgeBeforeEvicting"),
	Entry(nil, longSurge, "karpenter-kwok", "undoing", "settings.surgeBeforeEvicting"),
)
