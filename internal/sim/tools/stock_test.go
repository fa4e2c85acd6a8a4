package tools

import (
	"runtime/debug"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/version"
)

var _ = Describe("The stock controller", func() {
	It("is built from the versions that ours was", func() {
		coreVersion, goMod, err := stockModule(&debug.BuildInfo{Deps: []*debug.Module{{Path: "k8s.io/api", Version: "v0.1.0"}, {Path: version.CoreModule, Version: "v1.2.3"}}})
		Expect(err).NotTo(HaveOccurred())
		Expect(coreVersion).To(Equal("v1.2.3"))
		Expect(goMod).To(HaveSuffix("require k8s.io/api v0.1.0\nrequire sigs.k8s.io/karpenter v1.2.3\n"))
	})

	It("does not exist for a controller on a fork of core", func() {
		Expect(stockModule(&debug.BuildInfo{Deps: []*debug.Module{{Path: version.CoreModule, Version: "v1.2.3", Replace: &debug.Module{Path: "../fork"}}}})).
			Error().To(MatchError("not built on a published version of sigs.k8s.io/karpenter"))
	})
})
