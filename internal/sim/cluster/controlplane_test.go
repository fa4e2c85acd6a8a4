package cluster

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The control plane", func() {
	It("refuses a pod that exceeds a ResourceQuota", func(ctx context.Context) {
		kubectl("create", "namespace", "limited")
		kubectl("create", "quota", "pods", "--namespace=limited", "--hard=pods=1")
		Eventually(field("{.status.used.pods}", "quota", "pods", "--namespace=limited")).Should(Equal("0"))
		Eventually(field("{.metadata.name}", "serviceaccount", "default", "--namespace=limited")).ShouldNot(BeEmpty())
		run := func(name string) (string, error) {
			// No scheduler has this name, so Karpenter launches nothing for the pod.
			return shared.Kubectl(ctx, nil, "run", name, "--namespace=limited", "--image=app", `--overrides={"spec":{"schedulerName":"none"}}`)
		}
		Expect(run("first")).To(ContainSubstring("created"))
		output, err := run("second")
		Expect(err).To(HaveOccurred())
		Expect(output).To(ContainSubstring("exceeded quota"))
	})

	It("scales a Deployment to its autoscaler's minimum, and collects its pods once it is deleted", func() {
		apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: scaled}
spec:
  selector: {matchLabels: {app: scaled}}
  template:
    metadata: {labels: {app: scaled}}
    spec: {schedulerName: none, containers: [{name: app, image: app}]}
`)
		kubectl("autoscale", "deployment", "scaled", "--min=2", "--max=3")
		pods := field("{.items[*].status.phase}", "pods", "-l=app=scaled")
		Eventually(pods).Should(Equal("Pending Pending"))
		kubectl("delete", "deployment,hpa", "scaled")
		Eventually(pods).Should(BeEmpty())
	})
})
