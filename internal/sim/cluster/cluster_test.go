package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// processesOf finds a cluster's processes without trusting its pid files.
func processesOf(dir folder) []int {
	if runtime.GOOS != "linux" {
		Skip("needs /proc")
	}
	entries, err := os.ReadDir("/proc")
	Expect(err).NotTo(HaveOccurred())
	var ids []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil && strings.Contains(commandLine(id), string(dir)+"/") {
			ids = append(ids, id)
		}
	}
	return ids
}

// listenersOf returns the addresses on which a process listens, in the kernel's hexadecimal.
func listenersOf(id int) []string {
	sockets := map[string]bool{}
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", id))
	for _, file := range files {
		target, _ := os.Readlink(file)
		sockets[target] = true
	}
	var addresses []string
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, _ := os.ReadFile(table)
		for line := range strings.Lines(string(data)) {
			if f := strings.Fields(line); f[3] == "0A" && sockets["socket:["+f[9]+"]"] {
				addresses = append(addresses, f[1])
			}
		}
	}
	return addresses
}

func newName(prefix string) (string, folder) {
	name := fmt.Sprintf("%s-%d", prefix, os.Getpid())
	dir, err := folderOf(name)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(dir.destroy)
	return name, dir
}

func owner(name string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], "-test.run=TestCluster")
	cmd.Env = append(os.Environ(), ownerVariable+"="+name)
	cmd.Stdout, cmd.Stderr = GinkgoWriter, GinkgoWriter
	return cmd
}

var _ = Describe("A running cluster", func() {
	It("listens on loopback only", func() {
		var addresses []string
		for _, id := range processesOf(shared.dir) {
			addresses = append(addresses, listenersOf(id)...)
		}
		Expect(len(addresses)).To(BeNumerically(">=", 6))
		Expect(addresses).To(HaveEach(HavePrefix("0100007F:")))
	})

	It("leaves the user's kubeconfig alone", func() {
		Expect(kubectl("get", "kwoknodeclasses", "-o=name")).To(HaveSuffix("/default\n"))
		Expect(os.Getenv("KUBECONFIG")).NotTo(BeAnExistingFile())
		Expect(shared.dir.path("kubectl-cache")).To(BeADirectory())
	})

	It("keeps its name from a second cluster", func(ctx context.Context) {
		Expect(Up(ctx, Options{Name: shared.Name(), NoController: true})).Error().To(MatchError(ContainSubstring("in use")))
		Expect(kubectl("get", "--raw=/readyz")).To(Equal("ok"))
	})

	It("is not stopped through the handle of an earlier cluster of its name", func(ctx context.Context) {
		earlier := *shared
		earlier.ID = "earlier"
		Expect(earlier.Down(ctx)).To(Succeed())
		Expect(kubectl("get", "--raw=/readyz")).To(Equal("ok"))
	})

	DescribeTable("keeps the companion on loopback", func(ctx context.Context, flag string) {
		// Any program will do, since none is started.
		c := *shared
		c.CompanionPath = c.KubectlPath()
		Expect(c.StartCompanion(ctx, flag)).To(MatchError(ContainSubstring("must be a loopback address and a port")))
		Expect(c.CompanionLog()).NotTo(BeAnExistingFile())
	}, Entry(nil, "--metrics-bind-address=:8080"), Entry(nil, "-health-probe-bind-address=0"))

	It("restarts its controller, and explains a failed start", func(ctx context.Context) {
		Expect(shared.StartController(ctx)).To(MatchError(ContainSubstring("already running")))
		Expect(shared.KillController()).To(Succeed())
		Expect(shared.dir.own(controller).running()).To(BeFalse())
		Expect(shared.StartController(ctx, "--no-such-flag")).To(MatchError(ContainSubstring("no-such-flag")))
		Expect(shared.StartController(ctx)).To(Succeed())
		Expect(probe(ctx, shared.MetricsURL())).To(Succeed())
		Expect(os.ReadFile(shared.ControllerLog())).To(ContainSubstring("no-such-flag"))
	})
})

var _ = Describe("A cluster's life", func() {
	DescribeTable("does not begin with a bad name", func(ctx context.Context, name string) {
		Expect(Up(ctx, Options{Name: name})).Error().To(MatchError(ContainSubstring("invalid cluster name")))
	}, Entry("a path", "a/b"), Entry("capitals", "Demo"), Entry("too long", strings.Repeat("a", 64)))

	It("outlasts its owner when detached, and survives a component that exits during the start", func(ctx context.Context) {
		name, dir := newName("detached")
		cmd := owner(name)
		Expect(cmd.Start()).To(Succeed())
		manager := dir.component(controllerManager)
		Eventually(func() ([]byte, error) { return os.ReadFile(manager.log) }).ShouldNot(BeEmpty())
		Expect(manager.kill()).To(Succeed())
		Expect(cmd.Wait()).To(Succeed())
		Eventually(dir.own(watchdog).running).Should(BeFalse())

		Expect(List()).To(ContainElement(name))
		c, err := Open(name)
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Kubectl(ctx, nil, "get", "--raw=/readyz")).To(Equal("ok"))
		Expect(c.Down(ctx)).To(Succeed())
		Expect(processesOf(dir)).To(BeEmpty())
		Expect(Open(name)).Error().To(MatchError(ErrNotFound))
		Expect(c.Down(ctx)).To(Succeed())
	})

	It("ends when its owner is killed", func() {
		name, dir := newName("owned")
		cmd := owner(name)
		Expect(cmd.Start()).To(Succeed())
		Eventually(dir.component(apiServer).running).Should(BeTrue())
		Expect(cmd.Process.Kill()).To(Succeed())
		Expect(cmd.Wait()).To(MatchError(ContainSubstring("killed")))
		Eventually(processesOf).WithArguments(dir).Should(BeEmpty())
		Expect(string(dir)).NotTo(BeADirectory())
	})

	It("reclaims a dead cluster's name, spares the new holder of its id, and leaves nothing when cancelled", func(ctx context.Context) {
		name, dir := newName("stale")
		bystander := exec.CommandContext(ctx, "sleep", "600")
		Expect(bystander.Start()).To(Succeed())
		Expect(os.MkdirAll(dir.kwokctl("pids"), 0o700)).To(Succeed())
		Expect(os.WriteFile(dir.component(apiServer).pidFile, []byte(strconv.Itoa(bystander.Process.Pid)), 0o600)).To(Succeed())

		upCtx, cancel := context.WithCancel(ctx)
		go func() {
			defer GinkgoRecover()
			defer cancel()
			Eventually(dir.component(etcd).running).Should(BeTrue())
		}()
		Expect(Up(upCtx, Options{Name: name, NoController: true})).Error().To(MatchError(context.Canceled))
		Expect(processesOf(dir)).To(BeEmpty())
		Expect(string(dir)).NotTo(BeADirectory())
		Expect(commandLine(bystander.Process.Pid)).To(HavePrefix("sleep"))
	})
})

var _ = It("A script is refused as the controller, since it could not be found again to be stopped", func() {
	script := filepath.Join(GinkgoT().TempDir(), "wrapper")
	Expect(os.WriteFile(script, []byte("#!/bin/sh\nexec sleep 600\n"), 0o700)).To(Succeed())
	cmd := exec.Command(script)
	Expect(folder(GinkgoT().TempDir()).own(controller).start(cmd)).Error().To(MatchError(ContainSubstring("not a script")))
	Eventually(commandLine).WithArguments(cmd.Process.Pid).Should(BeEmpty())
})

var _ = Describe("Ports", func() {
	It("are refused while reserved or listened on", func() {
		first, err := reservePorts(1)
		Expect(err).NotTo(HaveOccurred())
		port := first.ports[0]
		Expect(new(reservation).add(port)).NotTo(Succeed())

		listener, err := net.Listen("tcp", address(port))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(listener.Close)
		first.release()
		Expect(new(reservation).add(port)).NotTo(Succeed())
	})

	It("are chosen again after a clash", func() {
		attempts := 0
		Expect(withPorts(1, func([]int) error { attempts++; return errPortTaken })).To(MatchError(errPortTaken))
		Expect(attempts).To(Equal(3))
	})
})
