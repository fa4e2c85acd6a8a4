// Package e2e tests features as an operator meets them: the real binaries on the local cluster. Most of a spec is
// waiting for core, so run it with several Ginkgo processes; each has a cluster of its own.
package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var (
	bin   string
	local *cluster.Cluster
	kube  client.WithWatch

	// These are new for each spec.
	ctx     context.Context
	history *nodeHistory
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	// Well below the five minutes after which core looks at everything anew.
	SetDefaultEventuallyTimeout(150 * time.Second)
	SetDefaultEventuallyPollingInterval(time.Second)
	SetDefaultConsistentlyDuration(3 * time.Second)
	SetDefaultConsistentlyPollingInterval(500 * time.Millisecond)
	RunSpecs(t, "E2E")
}

var _ = SynchronizedBeforeSuite(func(ctx context.Context) []byte {
	// Other binaries, such as a release's, show that a new spec fails without the change that it is about.
	if other := os.Getenv("E2E_BIN"); other != "" {
		return []byte(lo.Must(filepath.Abs(other)))
	}
	root := lo.Must(filepath.Abs("../.."))
	output, err := exec.CommandContext(ctx, "make", "-C", root, "build").CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return []byte(filepath.Join(root, "bin"))
}, func(path []byte) {
	bin = string(path)
	log.SetLogger(GinkgoLogr)
})

var _ = AfterSuite(func(ctx context.Context) {
	if local != nil {
		Expect(local.Down(ctx)).To(Succeed())
	}
})

// startKarpenter gives the spec an empty cluster with a new controller on it.
func startKarpenter(flags ...string) {
	GinkgoHelper()
	prepareCluster()
	Expect(local.StartController(ctx, flags...)).To(Succeed())
}

// prepareCluster leaves the start of the controller to its caller.
func prepareCluster() {
	GinkgoHelper()
	ctx = context.Background()
	if local == nil {
		var err error
		local, err = cluster.Up(ctx, cluster.Options{
			ControllerPath: filepath.Join(bin, "karpenter-kwok"), StockVersion: olderStock, AdmissionPolicies: longSpecs, NoController: true,
		})
		Expect(err).NotTo(HaveOccurred())
		kube = lo.Must(client.NewWithWatch(lo.Must(local.RESTConfig()), client.Options{}))
	}
	DeferCleanup(func() {
		Expect(local.KillController()).To(Succeed())
		if CurrentSpecReport().Failed() {
			state, _ := local.Kubectl(ctx, nil, "get", "nodepools,nodeclaims,nodes,noderemovals,jobs,pods,events", "-o", "wide")
			GinkgoWriter.Printf("%s\n%s\n", state, lo.Must(os.ReadFile(local.ControllerLog())))
		}
		Expect(os.Truncate(local.ControllerLog(), 0)).To(Succeed())
		// A workload's controller can create a pod just as the workload is deleted.
		Eventually(func() []any {
			Expect(Wipe(ctx, kube)).To(Succeed())
			return lo.ToAnySlice(pods())
		}).MustPassRepeatedly(2).Should(BeEmpty())
	})
	history = watchNodes()
}

// restartKarpenter crashes the controller, and starts another with these flags once something has happened without it.
func restartKarpenter(meanwhile func(), flags ...string) {
	GinkgoHelper()
	Expect(local.KillController()).To(Succeed())
	meanwhile()
	Expect(local.StartController(ctx, flags...)).To(Succeed())
}
