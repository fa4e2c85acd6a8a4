// Package aws tests the extension inside the AWS provider's own controller, on the local cluster and against moto, a
// mock of AWS. "make conformance-aws" builds what it needs, and runs it in a network namespace that has only loopback.
package aws

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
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

// The provider's controller with the extension and without, and the folder of its charts.
var (
	extended       = filepath.Join(os.Getenv("PROVIDER_BIN"), "extended")
	stock          = filepath.Join(os.Getenv("PROVIDER_BIN"), "stock")
	providerCharts = os.Getenv("PROVIDER_CHARTS")
)

// Each Ginkgo process has a cluster and a cloud of its own.
var (
	ctx   = context.Background()
	local *cluster.Cluster
	kube  client.Client
	ec2   *cloud
)

// loopTime is long enough for core to find, validate and begin a removal.
const loopTime = 30 * time.Second

func TestAWS(t *testing.T) {
	if os.Getenv("PROVIDER_BIN") == "" {
		t.Skip(`these specs are run by "make conformance-aws"`)
	}
	RegisterFailHandler(Fail)
	// The provider remembers a lack of capacity for three minutes, and core looks at everything anew after five.
	SetDefaultEventuallyTimeout(150 * time.Second)
	SetDefaultEventuallyPollingInterval(time.Second)
	SetDefaultConsistentlyDuration(loopTime)
	SetDefaultConsistentlyPollingInterval(time.Second)
	RunSpecs(t, "AWS")
}

var _ = BeforeSuite(func() {
	Expect(reachableInterfaces()).To(BeEmpty(), `the provider may run only where there is nothing but loopback; use "make conformance-aws"`)
	log.SetLogger(GinkgoLogr)
	ec2 = startCloud()

	var err error
	local, err = cluster.Up(ctx, cluster.Options{ControllerPath: extended, NoController: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(local.Down)
	kube = lo.Must(client.New(lo.Must(local.RESTConfig()), client.Options{}))
	installCharts()
})

// reachableInterfaces passes over those that are down, since some kernels give each new namespace idle tunnel devices.
func reachableInterfaces() []net.Interface {
	return lo.Filter(lo.Must(net.Interfaces()), func(i net.Interface, _ int) bool {
		return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0
	})
}

var _ = BeforeEach(func() {
	DeferCleanup(clearAway)
	startKubelets()
	selectImage(oldImage)
})

// clearAway also fails a spec during which the controller lacked a right or panicked.
func clearAway() {
	Expect(local.KillController()).To(Succeed())
	logged := string(lo.Must(os.ReadFile(local.ControllerLog())))
	if CurrentSpecReport().Failed() {
		state, _ := local.Kubectl(ctx, nil, "get", "nodepools,nodeclaims,nodes,noderemovals,jobs,pods,events", "-o", "wide")
		reasons, _ := local.Kubectl(ctx, nil, "scaledown", "why", "--all")
		GinkgoWriter.Printf("%s\n%s\n%+v\n%s\n", state, reasons, ec2.Instances(), logged)
	}
	Expect(os.Truncate(local.ControllerLog(), 0)).To(Succeed())
	// A workload's controller can create a pod just as the workload is deleted.
	Eventually(func() []any {
		Expect(Wipe(ctx, kube)).To(Succeed())
		return lo.ToAnySlice(pods())
	}).MustPassRepeatedly(2).Should(BeEmpty())
	ec2.Reset()
	kubectl("delete lease %s --namespace=%s --ignore-not-found", electionLease, namespace)

	Expect(strings.Split(logged, "\n")).NotTo(ContainElement(Or(ContainSubstring("system:serviceaccount:"), ContainSubstring("panic"))))
}
