package e2e

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

var _ = DescribeTable("A command prints its version and core's", func(ctx context.Context, command string) {
	core := outputOf(ctx, "go", "list", "-m", "-f={{.Version}}", "sigs.k8s.io/karpenter")
	Expect(outputOf(ctx, filepath.Join(bin, command), "--version")).To(And(ContainSubstring(" version "), HaveSuffix(" (Karpenter %s)", core)))
}, Entry(nil, "karpenter-kwok"), Entry(nil, "kubectl-scaledown"), Entry(nil, "scaledown-sim"))

// rolloutScenarios wait out boots, ages and pauses, so "make test" leaves them to "make conformance".
var rolloutScenarios = []string{"parallel-drift", "replace-after", "replace-request", "rollout-zones", "rollout-pause", "busy-pdbs", "opens-on-drain", "surge"}

var _ = Describe("The built-in scenario", func() {
	for _, path := range lo.Must(filepath.Glob("../../kwok/scenarios/*.yaml")) {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		// The first two run under the chart's rights instead, and the third in a comparison.
		if name == "on-completion" || name == "why" || name == "companion-drift" {
			continue
		}
		var labels Labels
		if slices.Contains(rolloutScenarios, name) {
			labels = Label("long", "rollouts")
		} else if name == "dynamic-priority" || name == "skip-reschedule" {
			labels = longVariant
		}
		It(name+" meets its expectations", labels, func(ctx context.Context) {
			play := exec.CommandContext(ctx, filepath.Join(bin, "scaledown-sim"), "run", name)
			play.Dir = GinkgoT().TempDir()
			output, err := play.CombinedOutput()
			Expect(err).NotTo(HaveOccurred(), string(output))
		})
	}
})
