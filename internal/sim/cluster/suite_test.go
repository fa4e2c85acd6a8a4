package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// ownerVariable turns the test binary into a program that starts the named cluster and then exits or hangs.
const ownerVariable = "CLUSTER_TEST_OWNER"

var shared *Cluster

func TestCluster(t *testing.T) {
	if name := os.Getenv(ownerVariable); name != "" {
		detach := strings.HasPrefix(name, "detached")
		if _, err := Up(context.Background(), Options{Name: name, NoController: true, Detach: detach}); err != nil {
			t.Fatal(err)
		}
		if !detach {
			time.Sleep(patience)
		}
		return
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "Cluster")
}

var _ = BeforeSuite(func(ctx context.Context) {
	path := os.Getenv("KARPENTER_KWOK")
	if path == "" {
		path = filepath.Join(GinkgoT().TempDir(), "karpenter-kwok")
		output, err := exec.CommandContext(ctx, "go", "build", "-o", path, controllerPackage).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", output)
	}
	// Each of these would break the start if it were passed on.
	GinkgoT().Setenv("KWOK_KUBE_FEATURE_GATES", "NoSuchGate=true")
	GinkgoT().Setenv("LOG_LEVEL", "no-such-level")
	GinkgoT().Setenv("KUBECONFIG", filepath.Join(GinkgoT().TempDir(), "users-kubeconfig"))

	var err error
	shared, err = Up(ctx, Options{ControllerPath: path, Progress: GinkgoWriter})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(shared.Down)
})

func kubectl(args ...string) string {
	GinkgoHelper()
	output, err := shared.Kubectl(context.Background(), nil, args...)
	Expect(err).NotTo(HaveOccurred(), output)
	return output
}

func apply(manifest string) {
	GinkgoHelper()
	output, err := shared.Kubectl(context.Background(), strings.NewReader(manifest), "apply", "-f", "-")
	Expect(err).NotTo(HaveOccurred(), output)
}

// field returns a function for Eventually that reads a JSONPath.
func field(path string, object ...string) func() (string, error) {
	return func() (string, error) {
		return shared.Kubectl(context.Background(), nil, append([]string{"get", "--ignore-not-found", "-o=jsonpath=" + path}, object...)...)
	}
}

func condition(kind string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type==%q)].status}`, kind)
}
