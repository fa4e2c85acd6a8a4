// Package compat holds today's product to what the last release offered, and to what any release stored. It knows the
// product only from outside, by its binaries, pkg/ and API objects, and spells out every name so that a changed constant
// cannot change a check.
//
// testdata/release is the record of the last release. The specs that need the releases themselves exist only where
// COMPAT_RELEASES lists built checkouts of them, the last release first, as under make compat.
package compat

import (
	"os"
	"path/filepath"
	"strings"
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
	today    = checkout(lo.Must(filepath.Abs("../..")))
	releases = lo.Map(strings.Fields(os.Getenv("COMPAT_RELEASES")), func(folder string, _ int) checkout { return checkout(folder) })
	// release is the last one.
	release = lo.FirstOrEmpty(releases)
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

// forEachRelease repeats the specs for every release.
func forEachRelease(text string, specs func(checkout)) bool { //nolint:unparam // As for withRelease.
	for _, c := range releases {
		withRelease(text+" "+filepath.Base(string(c)), func() { specs(c) })
	}
	return true
}

// forEachCheckout repeats the specs on today's product and on the release, where they prove the record true.
func forEachCheckout(specs func(checkout)) func() {
	return func() {
		Context("of today", func() { specs(today) })
		withRelease("of the release", func() { specs(release) })
	}
}
