package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
)

const (
	controller = "karpenter-kwok"
	companion  = "scaledown-companion"
	plugin     = "kubectl-scaledown"
	simulator  = "scaledown-sim"

	// scenarioTimeout allows for installing the cluster's tools and stock Karpenter on a fresh machine.
	scenarioTimeout = 20 * time.Minute
)

// command prepares a program with an empty home, and none of the user's settings.
func (c checkout) command(program string, args ...string) *exec.Cmd {
	GinkgoHelper()
	home := GinkgoT().TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	Expect(os.WriteFile(kubeconfig, nil, 0o600)).To(Succeed())
	cmd := exec.Command(c.path("bin", program), args...)
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}
	return cmd
}

// simulate runs the simulator with the user's environment, by which it finds Go and its cache of tools.
func (c checkout) simulate(args ...string) *gexec.Session {
	GinkgoHelper()
	return start(exec.Command(c.path("bin", simulator), args...)).Wait(scenarioTimeout, exitPolling)
}

const exitPolling = 20 * time.Millisecond

// start leaves no process behind the spec. SIGTERM lets the simulator stop its clusters.
func start(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	GinkgoWriter.Println("$", cmd)
	session, err := gexec.Start(cmd, nil, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Terminate().Wait() })
	return session
}

func run(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	session := start(cmd)
	Eventually(session).WithPolling(exitPolling).Should(gexec.Exit())
	return session
}

// outputOf returns the standard output of a command that has succeeded.
func outputOf(session *gexec.Session) string {
	GinkgoHelper()
	output := string(session.Out.Contents())
	Expect(session).To(gexec.Exit(0), "%s%s", output, session.Err.Contents())
	return output
}
