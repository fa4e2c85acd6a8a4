package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cli"
	"github.com/karpenter-scaledown/scaledown/internal/sim/scenario"
)

func TestCLI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "CLI")
}

var _ = Describe("scaledown-sim", func() {
	var stdout, stderr *strings.Builder
	BeforeEach(func() { stdout, stderr = &strings.Builder{}, &strings.Builder{} })
	run := func(args ...string) int { return cli.Main(args, stdout, stderr) }

	It("accepts every built-in scenario", func() {
		Expect(run(slices.Concat([]string{"check"}, scenario.BuiltIn())...)).To(BeZero(), stderr.String)
		Expect(stdout.String()).To(ContainSubstring("static-priority: ok\n"))
	})

	It("lists the built-in scenarios with their descriptions", func() {
		Expect(run("scenarios")).To(BeZero())
		Expect(stdout.String()).To(MatchRegexp(`(?m)^static-priority +A static pool`))
	})

	It("refuses a bad file before it starts a cluster", func() {
		file := filepath.Join(GinkgoT().TempDir(), "bad.yaml")
		Expect(os.WriteFile(file, []byte("version: 1\nsteps: 3\n"), 0o600)).To(Succeed())
		Expect(run("run", file)).To(Equal(1))
		Expect(stderr.String()).To(Equal("error: " + file + ":2: steps: want a list, got 3\n"))
	})

	DescribeTable("explains a mistake", func(line, message string) {
		Expect(run(strings.Fields(line)...)).To(Equal(1))
		Expect(stderr.String()).To(ContainSubstring(message))
	},
		Entry(nil, "run static", `"static" is neither a file nor a built-in scenario (`),
		Entry(nil, "run -- --log-level=debug", "usage: scaledown-sim run NAME|FILE"),
		Entry(nil, "down never-started", `no cluster is named "never-started"`),
		Entry(nil, "run batch-burst --html=r.html", "--json and --html need --compare"),
		Entry(nil, "run batch-burst --compare --json=missing/r.json", "there is no folder missing"),
		Entry(nil, "run rollout --companion", "--steer-from-drifted-nodes=true is a flag of the extension, but this cluster runs stock"),
		Entry(nil, "run companion-drift -- --batch-replacements", "--batch-replacements is a flag of the extension"),
		Entry(nil, "up --companion-flag=floors", `--companion-flag: want one flag, written --name or --name=value, got "floors"`),
		Entry(nil, "up --stock-version=1.8", `"1.8" is not a version of Karpenter such as v1.8.2`),
		Entry(nil, "run batch-burst --compare --stock-version=v1.8.2", "needs --companion"),
	)

	It("fails when its output is closed", func() {
		reader, writer, err := os.Pipe()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(writer.Close)
		Expect(reader.Close()).To(Succeed())
		Expect(cli.Main([]string{"check", "static-priority"}, writer, stderr)).To(Equal(1))
		Expect(stderr.String()).To(ContainSubstring("broken pipe"))
	})
})
