package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

const (
	removalsCRD = "noderemovals.karpenter-scaledown.github.io"
	ownerOnly   = `-o=jsonpath={.metadata.annotations.meta\.helm\.sh/release-name}`
)

func helm(line string) (string, error) {
	args := append(strings.Fields(line), "--namespace=default", "--kubeconfig="+local.Kubeconfig())
	output, err := exec.CommandContext(ctx, lo.Must(tools.EnsureHelm(ctx, GinkgoWriter)), args...).CombinedOutput()
	GinkgoWriter.Printf("%s\n", output)
	return string(output), err
}

func mustHelm(line string) {
	GinkgoHelper()
	Expect(helm(line)).Error().NotTo(HaveOccurred())
}

var _ = Describe("Without our CRDs", func() {
	BeforeEach(func() {
		prepareCluster()
		// The simulator puts them back before it starts a controller, and so leaves the cluster whole for the next spec.
		DeferCleanup(func() {
			kubectl("delete crd %s --ignore-not-found", removalsCRD)
			Expect(local.StartController(ctx)).To(Succeed())
		})
		kubectl("delete crd %s", removalsCRD)
		Eventually(func() string {
			served, _ := local.Kubectl(ctx, nil, "api-resources", "--cached=false")
			return served
		}).Should(And(ContainSubstring("nodeclaims"), Not(ContainSubstring("noderemovals"))))
	})

	It("both controllers stop with the command that installs them", func() {
		for program, flags := range map[string]string{
			"karpenter-kwok":      "--disable-leader-election --metrics-port=0 --health-probe-port=0",
			"scaledown-companion": "--health-probe-bind-address=0",
		} {
			limited, cancel := context.WithTimeout(ctx, time.Minute)
			DeferCleanup(cancel)
			cmd := exec.CommandContext(limited, filepath.Join(bin, program), strings.Fields(flags)...)
			cmd.Env = []string{"KUBECONFIG=" + local.Kubeconfig(), "BIND_ADDRESS=127.0.0.1"}
			output, _ := cmd.CombinedOutput()
			Expect(string(output)).To(And(
				ContainSubstring(removalsCRD), ContainSubstring("kubectl apply --server-side -f pkg/apis/crds"), Not(ContainSubstring("goroutine")),
			))
			Expect(cmd.ProcessState.ExitCode()).To(Equal(1))
		}
		kubectl("apply --server-side -f ../../pkg/apis/crds")
		kubectl("wait --for=condition=Established crd/%s", removalsCRD)
	})

	It("an upgrade of a chart installs them, a second chart shares them, and uninstalling leaves them", func() {
		const addons, beside = " addons ../../charts/scaledown-addons", " beside ../../charts/scaledown-companion --set=replicas=0"
		refuseBeside := func() {
			GinkgoHelper()
			refusal, err := helm("upgrade --install" + beside)
			Expect(err).To(HaveOccurred())
			Expect(refusal).To(ContainSubstring("kubectl apply --server-side --force-conflicts -f pkg/apis/crds"))
		}
		DeferCleanup(mustHelm, "uninstall addons beside --ignore-not-found")
		older := filepath.Join(GinkgoT().TempDir(), "older")
		outputOf(ctx, "cp", "-RL", "../../charts/scaledown-addons", older)
		for _, file := range lo.Must(filepath.Glob(older + "/files/crds/*.yaml")) {
			Expect(os.WriteFile(file, bytes.ReplaceAll(lo.Must(os.ReadFile(file)), []byte("name: Cause"), []byte("name: Older")), 0o600)).To(Succeed())
		}

		mustHelm("install --set=installCRDs=false addons " + older)
		Expect(kubectl("get crd %s --ignore-not-found", removalsCRD)).To(BeEmpty())
		mustHelm("upgrade --reset-values addons " + older)

		By("bringing an older CRD up to date through its owner, and never running on one in silence")
		refuseBeside()
		mustHelm("upgrade" + addons)
		mustHelm("install" + beside)
		Expect(kubectl("get crd %s %s", removalsCRD, ownerOnly)).To(Equal("addons"))

		By("doing that by hand once the owner has gone")
		mustHelm("upgrade addons " + older)
		mustHelm("uninstall addons")
		refuseBeside()
		kubectl("apply --server-side --force-conflicts -f ../../pkg/apis/crds")
		mustHelm("upgrade" + beside)
		mustHelm("uninstall beside")
		kubectl("get noderemovals")
	})
})
