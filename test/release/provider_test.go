package release

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func buildProvider(ctx context.Context, goMod string) (string, error) {
	folder := GinkgoT().TempDir()
	Expect(os.WriteFile(filepath.Join(folder, "go.mod"), []byte("module example.com/provider\n"+goMod), 0o600)).To(Succeed())
	return run(ctx, "hack/provider.sh", folder, "cmd/controller", filepath.Join(folder, "controller"))
}

var _ = DescribeTable("A provider's build is refused", func(ctx context.Context, goMod, why string) {
	Expect(buildProvider(ctx, goMod)).Error().To(MatchError(ContainSubstring(why)))
},
	Entry("on an older minor", "require sigs.k8s.io/karpenter v1.8.0", "has no adapter for sigs.k8s.io/karpenter v1.8.0; it runs on v1.14 v1.15 v1.16"),
	Entry("on a newer minor", "require sigs.k8s.io/karpenter v1.150.0", "has no adapter for sigs.k8s.io/karpenter v1.150.0"),
	Entry("on a fork", "require sigs.k8s.io/karpenter v1.15.2\nreplace sigs.k8s.io/karpenter => ../fork", "with a fork"),
	Entry("on a fork in a block", "require sigs.k8s.io/karpenter v1.15.2\nreplace (\n\tsigs.k8s.io/karpenter v1.15.2 => ../fork\n)", "with a fork"),
	Entry("without core", "", "is not a Karpenter provider"),
)

// The provider has no main, so its build ends just after the version has been accepted.
var _ = DescribeTable("A provider's core is accepted", func(ctx context.Context, release string, warns bool) {
	_, err := buildProvider(ctx, "require (\n\tsigs.k8s.io/karpenter "+release+"\n\texample.com/other v1.0.0\n)")
	Expect(err).To(MatchError(ContainSubstring("set PROVIDER_MAIN")))
	Expect(strings.Contains(err.Error(), "and not on "+release)).To(Equal(warns), err.Error())
},
	Entry(nil, "v1.14.0", false), Entry(nil, "v1.15.3", false), Entry(nil, "v1.16.0", false), Entry(nil, "v1.15.3-0.20261101000000-0123456789ab", false),
	Entry(nil, "v1.15.10", true), Entry(nil, "v1.16.1-0.20261230000000-0123456789ab", true),
)

var _ = DescribeTable("A build with the wrong adapter says what to do", func(ctx context.Context, release, tag, advice string) {
	flags, err := run(ctx, "hack/core.sh", release)
	Expect(err).NotTo(HaveOccurred())
	Expect(run(ctx, "go", "build", strings.Fields(flags)[0], "-tags="+tag, "./internal/core/adapter")).Error().
		To(MatchError(And(ContainSubstring("wrong adapter"), ContainSubstring(advice))))
},
	Entry(nil, "v1.14.3", "", "for v1.14 with -tags=core_v1_14"), Entry(nil, "v1.16.0", "", "for v1.16 with -tags=core_v1_16"),
	Entry(nil, "v1.15.3", "core_v1_14", "without -tags=core_v1_14"), Entry(nil, "v1.15.3", "core_v1_16", "without -tags=core_v1_16"),
)

// A module that requires ours gets the higher of the two versions. "make conformance-aws" has the build that this would break.
var _ = It("A provider's component-helpers is raised no further than core raises it", func(ctx context.Context) {
	const library = "k8s.io/component-helpers"
	ours, err := run(ctx, "go", "list", "-m", library)
	Expect(err).NotTo(HaveOccurred())
	coreModFile, err := run(ctx, "go", "list", "-m", "-f={{.GoMod}}", "sigs.k8s.io/karpenter")
	Expect(err).NotTo(HaveOccurred())
	Expect(os.ReadFile(coreModFile)).To(ContainSubstring("\t" + ours + "\n"))
})
