package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// refuse installs an admission policy until the returned function is called, or the spec ends. dryRun is a command line
// of kubectl that the policy refuses, and shows when the API server has caught up.
func refuse(policy []client.Object, dryRun ...string) (relent func()) {
	GinkgoHelper()
	try := func() error {
		_, err := local.Kubectl(ctx, nil, append(dryRun, "--dry-run=server")...)
		return err
	}
	create(policy...)
	Eventually(try).Should(HaveOccurred())
	relent = func() {
		for _, object := range policy {
			Expect(client.IgnoreNotFound(kube.Delete(ctx, object))).To(Succeed())
		}
		Eventually(try).Should(Succeed())
	}
	DeferCleanup(relent)
	return relent
}

// refuseToDelete makes the API server refuse every delete of one NodeClaim until the returned function is called.
func refuseToDelete(m machine) (relent func()) {
	GinkgoHelper()
	return refuse(RefuseToDelete(m.claim), "delete", "nodeclaim", m.claim, "--ignore-not-found")
}

var _ = It("A static pool shrinks under a cap of 1, though a policy refuses our taint", func() {
	startKarpenter("--max-scale-down-parallelism=1")
	m := staticPool(3)
	for _, host := range m {
		place(host)
	}
	kubectl("annotate node %s karpenter.sh/do-not-disrupt=true", m[0].node)
	untainted := fmt.Sprintf("!has(object.spec.taints) || object.spec.taints.all(t, t.key != '%s')", apis.AwaitingCompletionTaintKey)
	refuse(Refuse(admissionv1.Update, metav1.GroupResource{Resource: "nodes"}, untainted),
		"taint", "node", m[0].node, apis.AwaitingCompletionTaintKey+":PreferNoSchedule")

	kubectl("scale nodepool pool --replicas=1")
	Eventually(history.Removed, "60s").Should(ConsistOf(claimsOf(m[1:]...)))
	Expect(settled("pool", 1)).To(ConsistOf(m[0]))
	Expect(history.Peak()).To(Equal(1))
})
