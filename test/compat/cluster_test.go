package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
)

// These belong to the running spec, or to the running Ordered container.
var (
	ctx   = context.Background()
	local *cluster.Cluster
	kube  client.Client
)

// startCluster starts a cluster without a controller.
func startCluster() {
	GinkgoHelper()
	var err error
	local, err = cluster.Up(ctx, cluster.Options{NoController: true, Progress: GinkgoWriter})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(local.Down)
	kube = lo.Must(client.New(lo.Must(local.RESTConfig()), client.Options{}))
}

// showClusterOnFailure is for JustAfterEach.
func showClusterOnFailure() {
	if CurrentSpecReport().Failed() && local != nil {
		state, _ := local.Kubectl(ctx, nil, "get", "nodepools,nodeclaims,nodes,pods,events", "-o", "wide")
		records, _ := local.Kubectl(ctx, nil, "get", "noderemovals", "-o", "yaml")
		log, _ := os.ReadFile(local.ControllerLog())
		GinkgoWriter.Printf("%s\n%s\n%s\n", state, records, log)
	}
}

// startController uses flags that make the controller write every kind of mark.
func (c checkout) startController(flags ...string) {
	GinkgoHelper()
	local.ControllerPath = c.path("bin", controller)
	Expect(local.StartController(ctx, append(flags, "--annotate-unremovable-nodes", "--max-scale-down-parallelism=20")...)).To(Succeed())
}

// scaledown prepares a command line of the plugin, whose words contain no spaces.
func (c checkout) scaledown(format string, args ...any) *exec.Cmd {
	return c.command(plugin, append(strings.Fields(fmt.Sprintf(format, args...)), "--kubeconfig="+local.Kubeconfig())...)
}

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
