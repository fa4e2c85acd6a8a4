package compat

import (
	"go/importer"
	"go/token"
	"io"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// exportedAPI loads the packages below a folder's pkg/. apidiff pairs packages by their paths within the module.
func exportedAPI(folder string) *apidiff.Module {
	GinkgoHelper()
	listed, err := packages.Load(&packages.Config{Dir: folder, Mode: packages.NeedName | packages.NeedExportFile}, "./pkg/...")
	Expect(err).NotTo(HaveOccurred())
	Expect(listed).To(HaveEach(HaveField("Errors", BeEmpty())))
	module := &apidiff.Module{}
	module.Path, _, _ = strings.Cut(listed[0].PkgPath, "/pkg/")
	for _, p := range listed {
		// The toolchain's own importer reads its export data, whose format can be newer than x/tools knows.
		open := func(string) (io.ReadCloser, error) { return os.Open(p.ExportFile) }
		module.Packages = append(module.Packages, lo.Must(importer.ForCompiler(token.NewFileSet(), "gc", open).Import(p.PkgPath)))
	}
	return module
}

func incompatible(report apidiff.Report) []string {
	return lo.FilterMap(report.Changes, func(c apidiff.Change, _ int) (string, bool) { return c.Message, !c.Compatible })
}

// apidiff compares the values of constants too, and so every key, taint, condition type and reason.
var _ = It("pkg/ has every exported name, type and value of the record", func() {
	api := exportedAPI(today.path())
	Expect(api.Path).To(Equal("github.com/karpenter-scaledown/scaledown"))
	Expect(incompatible(apidiff.ModuleChanges(exportedAPI(recordFolder), api))).To(BeEmpty())
})

var _ = withRelease("pkg/ of the release", func() {
	It("is what the record declares", func() {
		Expect(apidiff.ModuleChanges(exportedAPI(recordFolder), exportedAPI(release.path())).Changes).To(BeEmpty())
	})

	// The record is compiled against today's core, so only this spec sees a change to a type that pkg/ takes from core.
	It("has no incompatible change today", func() {
		Expect(incompatible(apidiff.ModuleChanges(exportedAPI(release.path()), exportedAPI(today.path())))).To(BeEmpty())
	})
})
