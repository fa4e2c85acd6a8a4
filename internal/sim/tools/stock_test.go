package tools

import (
	"runtime/debug"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The stock controller", func() {
	It("is built from the versions that ours was", func() {
		version, goMod, err := stockModule(&debug.BuildInfo{Deps: []*debug.Module{{Path: "k8s.io/api", Version: "v0.1.0"}, {Path: coreModule, Version: "v1.2.3"}}})
		Expect(err).NotTo(HaveOccurred())
		Expect(version).To(Equal("v1.2.3"))
		Expect(goMod).To(HaveSuffix("require k8s.io/api v0.1.0\nrequire sigs.k8s.io/karpenter v1.2.3\n"))
	})

	It("does not exist for a controller on a fork of core", func() {
		Expect(stockModule(&debug.BuildInfo{Deps: []*debug.Module{{Path: coreModule, Version: "v1.2.3", Replace: &debug.Module{Path: "../fork"}}}})).
			Error().To(MatchError("not built on a published version of sigs.k8s.io/karpenter"))
	})
})
