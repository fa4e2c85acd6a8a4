// Package jobtrace is the CSV file of jobs that "kubectl scaledown trace" writes and a scenario plays. Users store such
// files, so one that a release accepts means the same in every later one.
package jobtrace

import (
	"encoding/csv"
	"io"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// MaxJobs is about what a local control plane can hold.
	MaxJobs = 20_000
	// MaxTime bounds arrivals and durations, since a trace plays at its real speed.
	MaxTime = 24 * time.Hour
)

// The columns that matter.
const (
	arrivalColumn  = "arrival"
	durationColumn = "duration"
	cpuColumn      = "cpu"
)

// Job is one row.
type Job struct {
	// Arrival counts from the start of the trace.
	Arrival, Duration time.Duration
	CPU               resource.Quantity
}

// Write writes nothing but numbers, so no cell can be a name or a formula.
func Write(w io.Writer, jobs []Job) error {
	seconds := func(d time.Duration) string { return strconv.FormatFloat(float64(d.Milliseconds())/1000, 'f', -1, 64) }
	rows := [][]string{{arrivalColumn, durationColumn, cpuColumn}}
	for _, j := range jobs {
		rows = append(rows, []string{seconds(j.Arrival), seconds(j.Duration), strconv.FormatFloat(float64(j.CPU.MilliValue())/1000, 'f', -1, 64)})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
