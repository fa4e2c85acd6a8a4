package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/mod/semver"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/internal/version"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// olderStock, such as v1.8.2, gives the clusters that version's CRDs and controller. Only specs labelled "companion" can run on them.
var olderStock = os.Getenv("STOCK_VERSION")

// Specs labelled "long" would take "make test" past its 20 minutes, and are left to "make conformance".
var longSpecs = os.Getenv("LONG_SPECS") != ""

// longVariant is for a larger or further case of something that "make test" also tries.
var longVariant = Label("long", "variants")

var _ = BeforeEach(func() {
	if !longSpecs && slices.Contains(CurrentSpecReport().Labels(), "long") {
		Skip("make conformance runs this spec")
	}
})

// onEachCore has "make test" run the spec on the other minors of core too.
var onEachCore = Label("cores")

// startStock gives the spec an empty cluster with core's own KWOK controller on it.
func startStock() {
	GinkgoHelper()
	prepareCluster()
	if olderStock == "" {
		local.Stock = currentStock()
		DeferCleanup(func() { local.Stock = tools.Stock{} })
	}
	Expect(local.StartController(ctx)).To(Succeed())
}

func currentStock() tools.Stock {
	GinkgoHelper()
	_, stock, err := cluster.FindControllers(ctx, filepath.Join(bin, "karpenter-kwok"), GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	return stock
}

// needsStock skips the spec on an older core, and says what that lacks.
func needsStock(least, feature string) {
	if running := cmp.Or(olderStock, version.Core()); semver.Compare(running, least) < 0 {
		SkipOn(running, feature)
	}
}

var _ = ReportAfterSuite("What this core lacks", ReportLacks)
