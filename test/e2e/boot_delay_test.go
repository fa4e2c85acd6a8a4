package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("A scenario's nodeBootDelay", longVariant, func(ctx context.Context, stock, want string) {
	file := filepath.Join(GinkgoT().TempDir(), "s.yaml")
	Expect(os.WriteFile(file, []byte("version: 1\nnodeBootDelay: 4s\nsteps: [wait: 1s]\n"), 0o600)).To(Succeed())
	output, _ := exec.CommandContext(ctx, filepath.Join(bin, "scaledown-sim"), "run", file, "--stock-version="+stock).CombinedOutput()
	Expect(string(output)).To(ContainSubstring(want))
},
	Entry("fails the run on a core that would ignore it", "v1.0.8", "setting nodeBootDelay, which old versions of core lack"),
	Entry("is set on a core that has it", "v1.8.2", "\nPASS "),
)
