// Package compat holds today's product to what the release offered and stored. It knows the product only from outside,
// by its binaries, pkg/ and API objects, and spells out every name so that a changed constant cannot change a check.
//
// testdata/release is the record of the release. The specs that need the release itself exist only where
// COMPAT_RELEASE names a built checkout of it, as under make compat.
package compat

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// checkout is the folder of a source tree in which make build has run.
type checkout string

var (
	today   = checkout(lo.Must(filepath.Abs("../..")))
	release = checkout(os.Getenv("COMPAT_RELEASE"))
)

func (c checkout) path(elements ...string) string {
	return filepath.Join(string(c), filepath.Join(elements...))
}

func TestCompat(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(150 * time.Second)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	log.SetLogger(GinkgoLogr)
	// client-go goes on complaining about the certificates of clusters that have been stopped.
	klog.SetLogger(GinkgoLogr)
	RunSpecs(t, "Compat")
}

var _ = BeforeSuite(func() {
	Expect(today.path("bin", controller)).To(BeARegularFile(), "run make test-compat, which builds the commands first")
})

// withRelease adds specs that need the release.
func withRelease(text string, specs func()) bool { //nolint:unparam // The result lets a file call it at the top level, as it can Describe.
	return release != "" && Describe(text, Label("release"), specs)
}

// forEachCheckout repeats the specs on today's product and on the release, where they prove the record true.
func forEachCheckout(specs func(checkout)) func() {
	return func() {
		Context("of today", func() { specs(today) })
		withRelease("of the release", func() { specs(release) })
	}
}
