package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

var _ = Describe("The simulator, on stock with the companion,", func() {
	simulate := func(ctx context.Context, args ...string) {
		GinkgoHelper()
		output, err := exec.CommandContext(ctx, filepath.Join(bin, "scaledown-sim"), args...).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
	}

	It("runs both from up until down", func(ctx context.Context) {
		name := fmt.Sprintf("beside-%d", os.Getpid())
		simulate(ctx, "up", name, "--companion")
		c := lo.Must(cluster.Open(name))
		DeferCleanup(c.Down)
		Expect(c.Stock.Path).To(BeARegularFile())
		metrics := c.CompanionMetricsURL()
		Expect(usage.Read(ctx, metrics)).To(HaveField("MemoryBytes", BeNumerically(">", 0)))
		// A process of a cluster is named by a path in the cluster's folder.
		running := func() []string {
			return lo.Filter(lo.Must(filepath.Glob("/proc/*/cmdline")), func(file string, _ int) bool {
				line, _ := os.ReadFile(file)
				return strings.Contains(string(line), "/"+name+"/scaledown-companion")
			})
		}
		Expect(running()).To(HaveLen(1))

		simulate(ctx, "down", name)
		Expect(running()).To(BeEmpty())
	})

	It("meets the expectations of companion-drift, and compares that with stock alone", longVariant, func(ctx context.Context) {
		file := filepath.Join(GinkgoT().TempDir(), "result.json")
		simulate(ctx, "run", "companion-drift", "--compare", "--json="+file, "--companion-flag=--floors")

		var result compare.Result
		Expect(json.Unmarshal(lo.Must(os.ReadFile(file)), &result)).To(Succeed())
		Expect(result.Stock.Companion).To(BeNil())
		Expect(result.Scaledown).To(And(
			HaveField("Unmet", BeEmpty()), HaveField("JobsLost", 0), HaveField("NodesRemoved", 1),
			HaveField("Companion.Flags", HaveExactElements("--on-completion", "--floors")),
			HaveField("Companion.APIWrites", BeNumerically(">", 0)),
		))
	})
})
