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

// ownRecords are the annotations that only our own programs write and read. The release exported their names, which no
// user's program needs. What they hold is still read: see stored_test.go.
var ownRecords = []string{
	"AvoidableCost", "Closed", "CompanionHold", "CompanionProbe", "ControlProbe", "Fence", "NodePoolKeys", "NodeRank", "Probe",
	"RemoveNext", "RemoveRequested", "Removing", "Rollout", "Settings", "SuccessorOf", "SurgeReleased", "SurgeUndone",
}

// ownRecordsAre gives apidiff's message for each of those names.
func ownRecordsAre(change string) []string {
	return lo.Map(ownRecords, func(name string, _ int) string { return "./pkg/apis." + name + "AnnotationKey: " + change })
}

var _ = withRelease("pkg/ of the release", func() {
	It("is what the record declares, and the names of our own records", func() {
		changes := apidiff.ModuleChanges(exportedAPI(recordFolder), exportedAPI(release.path())).Changes
		Expect(lo.Map(changes, func(c apidiff.Change, _ int) string { return c.Message })).To(ConsistOf(ownRecordsAre("added")))
	})

	// The record is compiled against today's core, so only this spec sees a change to a type that pkg/ takes from core.
	It("has no other incompatible change today", func() {
		Expect(incompatible(apidiff.ModuleChanges(exportedAPI(release.path()), exportedAPI(today.path())))).To(ConsistOf(ownRecordsAre("removed")))
	})
})
