package compat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
)

// everyField uses the parts of version 1 that the release's own scenarios leave out.
const everyField = "testdata/every-field.yaml"

var (
	releasedScenarios = lo.Must(filepath.Glob(recordFolder + "/scenarios/*.yaml"))
	// releasedFiles adds the workloads for comparisons, which take too long to play.
	releasedFiles = lo.Must(filepath.Glob(recordFolder + "/*/*.yaml"))
)

var _ = Describe("The simulator", forEachCheckout(func(c checkout) {
	It("accepts the release's scenarios, as files and by their built-in names", func() {
		Expect(releasedFiles).To(HaveLen(22))
		for _, file := range releasedFiles {
			outputOf(c.simulate("check", file, strings.TrimSuffix(filepath.Base(file), ".yaml")))
		}
	})

	It("accepts every field of version 1", func() { outputOf(c.simulate("check", everyField)) })

	It("exits with 1 on any failure", func() {
		Expect(c.simulate("check", "no-such-scenario")).To(gexec.Exit(1))
		Expect(c.simulate("--no-such-flag")).To(gexec.Exit(1))
	})
}))

var _ = withRelease("The release's scenario", func() {
	It("files are those of the record", func() {
		for _, file := range releasedFiles {
			Expect(os.ReadFile(release.path("kwok", strings.TrimPrefix(file, recordFolder)))).To(Equal(lo.Must(os.ReadFile(file))), file)
		}
	})

	for _, file := range releasedScenarios {
		It(filepath.Base(file)+" meets its expectations today", func() { outputOf(today.simulate("run", upgraded(file))) })
	}
})

// upgraded takes the changelog's step for a scenario that relies on opens-on-drain alone.
func upgraded(file string) string {
	const optIn, agreement = "  - kubectl annotate pdb primary karpenter.sh/opens-on-drain", "  - kubectl annotate nodepool db karpenter.sh/drain-past-busy-pdbs=0s\n"
	before, after, found := strings.Cut(string(lo.Must(os.ReadFile(file))), optIn)
	if !found {
		return file
	}
	changed := filepath.Join(GinkgoT().TempDir(), filepath.Base(file))
	Expect(os.WriteFile(changed, []byte(before+agreement+optIn+after), 0o600)).To(Succeed())
	return changed
}

var _ = forEachRelease("The scenarios of", func(c checkout) {
	It("open today", func() {
		files := lo.Must(filepath.Glob(c.path("kwok", "scenarios", "*.yaml")))
		outputOf(today.simulate(slices.Concat([]string{"check"}, files, lo.Must(filepath.Glob(c.path("kwok", "comparisons", "*.yaml"))))...))
	})
})

var _ = withRelease("A comparison", func() {
	DescribeTable("plays every field of version 1, and writes the recorded JSON", func(c checkout) {
		result := filepath.Join(GinkgoT().TempDir(), "result.json")
		outputOf(c.simulate("run", everyField, "--compare", "--json="+result))
		Expect(fieldsOf("compare", string(lo.Must(os.ReadFile(result))))).To(c.keepRecord("compare-json.txt"))
	}, Entry("today", today), Entry("in the release", release))
})
