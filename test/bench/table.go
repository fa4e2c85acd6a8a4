package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"
)

type result struct {
	workload string
	rows     []row
}

// row is one figure of both controllers. A figure that only informs has no target.
type row struct {
	figure      string
	stock, ours float64
	target      *target
	// mostAllocated is the figure of stock under that scoring of the scheduler's, where it was measured.
	mostAllocated *float64
}

func newRow(figure string, stock, ours float64, goal *target) row {
	return row{figure: figure, stock: stock, ours: ours, target: goal}
}

type target struct {
	text string
	met  func(stock, ours float64) bool
}

func ratioAtMost(limit float64) *target {
	return &target{fmt.Sprintf("ratio at most %g", limit), func(stock, ours float64) bool { return ours <= limit*stock }}
}

func ratioAtLeast(limit float64) *target {
	return &target{fmt.Sprintf("ratio at least %g", limit), func(stock, ours float64) bool { return ours > 0 && ours >= limit*stock }}
}

func atMostMore(margin float64) *target {
	return &target{fmt.Sprintf("at most %g more", margin), func(stock, ours float64) bool { return ours <= stock+margin }}
}

func sameAsStock() *target {
	return &target{"the same", func(stock, ours float64) bool { return ours == stock }}
}

func atMost(limit float64) *target {
	return &target{fmt.Sprintf("at most %g", limit), func(_, ours float64) bool { return ours <= limit }}
}

func (r row) cells() []string {
	cells := []string{r.figure, number(r.stock), number(r.ours), "-", "", ""}
	if r.stock > 0 {
		cells[3] = fmt.Sprintf("%.2f", r.ours/r.stock)
	}
	if r.target != nil {
		cells[4], cells[5] = r.target.text, lo.Ternary(r.target.met(r.stock, r.ours), "met", "MISSED")
	}
	return cells
}

// third is the last column.
func (r row) third() string {
	switch {
	case r.mostAllocated == nil:
		return ""
	case r.stock > 0:
		return fmt.Sprintf("%s (%.2f)", number(*r.mostAllocated), *r.mostAllocated/r.stock)
	default:
		return number(*r.mostAllocated)
	}
}

func number(value float64) string {
	return strconv.FormatFloat(value, 'f', lo.Ternary(value >= 100 || value == math.Trunc(value), 0, 2), 64)
}

func writeTable(out io.Writer, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "WORKLOAD\tFIGURE\tSTOCK\tSCALEDOWN\tRATIO\tTARGET\tRESULT\tSTOCK, MOST ALLOCATED")
	for _, result := range results {
		for _, r := range result.rows {
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", result.workload, strings.Join(r.cells(), "\t"), r.third())
		}
	}
	return table.Flush()
}

// trials is how often a short timing is taken. It is odd, so that the median is one of them.
const trials = 3

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
