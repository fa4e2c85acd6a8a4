package fingerprint_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/fingerprint"
)

func TestFingerprint(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Fingerprint")
}

var _ = It("A sum depends on the keys and how often each occurs, and not on their order", func() {
	of := func(items ...string) fingerprint.Sum { return fingerprint.OfEach(items, strings.ToLower) }
	Expect(of("a", "b")).To(Equal(of("B", "A")))
	Expect([]fingerprint.Sum{of("a"), of("a", "c"), of("a", "b", "b"), of("a", "b", "c", "c")}).NotTo(ContainElement(of("a", "b")))
})
