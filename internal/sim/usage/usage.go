// Package usage reads what a controller has consumed from its metrics.
package usage

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
)

const scrapeTimeout = time.Minute

var (
	cpuSeries    = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)$`)
	memorySeries = regexp.MustCompile(`(?m)^process_resident_memory_bytes (\S+)$`)
	// Core puts a counter of its own in the place of controller-runtime's, so a process has only one of the two.
	writeSeries = regexp.MustCompile(`(?m)^(?:client_go_request_total|rest_client_requests_total)\{.*method="(?:POST|PUT|PATCH|DELETE)".*\} (\S+)$`)
)

// Usage is what a controller consumed. It is part of a comparison's JSON.
type Usage struct {
	CPUSeconds  float64 `json:"cpuSeconds"`
	MemoryBytes int64   `json:"memoryBytes"`
	APIWrites   int     `json:"apiWrites"`
}

// Read returns what a controller has used since it started, and its memory now.
func Read(ctx context.Context, url string) (Usage, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	var metrics strings.Builder
	// Compressing the answer would be counted as the controller's work.
	err := web.Get(ctx, url, http.Header{"Accept-Encoding": {"identity"}}, &metrics)
	return parse(metrics.String()), err
}

func parse(metrics string) Usage {
	sum := func(series *regexp.Regexp) (total float64) {
		for _, match := range series.FindAllStringSubmatch(metrics, -1) {
			value, _ := strconv.ParseFloat(match[1], 64)
			total += value
		}
		return total
	}
	return Usage{CPUSeconds: sum(cpuSeries), MemoryBytes: int64(sum(memorySeries)), APIWrites: int(sum(writeSeries))}
}

// Over returns the use between the first reading and the last, with the highest memory.
func Over(readings []Usage) Usage {
	first, last := readings[0], readings[len(readings)-1]
	used := Usage{CPUSeconds: last.CPUSeconds - first.CPUSeconds, APIWrites: last.APIWrites - first.APIWrites}
	for _, r := range readings {
		used.MemoryBytes = max(used.MemoryBytes, r.MemoryBytes)
	}
	return used
}
