package usage_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

func TestUsage(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Usage")
}

var _ = It("takes a controller's use from its metrics", func(ctx context.Context) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `# HELP process_cpu_seconds_total Time.
client_go_request_total{code="200",method="GET"} 100
client_go_request_total{code="200",method="PATCH"} 7
client_go_request_total{code="201",method="POST"} 5
process_cpu_seconds_total 3.5
process_resident_memory_bytes 1.5e+06
`)
	}))
	DeferCleanup(server.Close)
	last, err := usage.Read(ctx, server.URL)
	Expect(err).NotTo(HaveOccurred())
	Expect(usage.Over([]usage.Usage{{CPUSeconds: 1, APIWrites: 2}, last})).To(Equal(usage.Usage{CPUSeconds: 2.5, MemoryBytes: 1_500_000, APIWrites: 10}))
})
