package e2e

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

var _ = Describe("The built-in scenario", func() {
	for _, path := range lo.Must(filepath.Glob("../../kwok/scenarios/*.yaml")) {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		It(name+" meets its expectations", func(ctx context.Context) {
			play := exec.CommandContext(ctx, filepath.Join(bin, "scaledown-sim"), "run", name)
			play.Dir = GinkgoT().TempDir()
			output, err := play.CombinedOutput()
			Expect(err).NotTo(HaveOccurred(), string(output))
		})
	}
})
