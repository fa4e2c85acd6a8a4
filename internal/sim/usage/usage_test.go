package usage_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
)

func TestUsage(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Usage")
}

var _ = DescribeTable("A program's use is taken from its metrics", func(ctx context.Context, requests string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.ReplaceAll(`# HELP process_cpu_seconds_total Time.
REQUESTS{code="200",method="GET"} 100
REQUESTS{code="200",method="PATCH"} 7
REQUESTS{code="201",method="POST"} 5
process_cpu_seconds_total 3.5
process_resident_memory_bytes 1.5e+06
`, "REQUESTS", requests))
	}))
	DeferCleanup(server.Close)
	last, err := usage.Read(ctx, server.URL)
	Expect(err).NotTo(HaveOccurred())
	Expect(usage.Over([]usage.Usage{{CPUSeconds: 1, APIWrites: 2}, last})).To(Equal(usage.Usage{CPUSeconds: 2.5, MemoryBytes: 1_500_000, APIWrites: 10}))
}, Entry("core's", "client_go_request_total"), Entry("controller-runtime's", "rest_client_requests_total"))
