package jobtrace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/resource"
)

const maxBytes = 4 << 20

var errNoJobs = errors.New("no jobs; want the header arrival,duration,cpu and a row for each job")

// Trace is a file that has been read.
type Trace struct {
	// Jobs are in order of arrival.
	Jobs []Job
	// Warning, unless it is empty, says how the file may have been meant otherwise.
	Warning string
}

// Read reads a trace however it was saved, and refuses what could be meant in two ways.
func Read(r io.Reader) (Trace, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return Trace{}, err
	}
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return Trace{}, errors.New("line 1: this is a workbook or another ZIP file; export the jobs as CSV")
	}
	if len(data) > maxBytes {
		return Trace{}, fmt.Errorf("larger than the limit of %d MiB", maxBytes>>20)
	}
	h, rows, err := readRows(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	if err != nil {
		return Trace{}, err
	}
	if len(rows) == 0 {
		return Trace{}, errNoJobs
	}
	numbers := numberStyleOf(h, rows)
	jobs, arrivals := make([]Job, len(rows)), make([]arrival, len(rows))
	for i, r := range rows {
		if arrivals[i], jobs[i], err = r.parse(numbers); err != nil {
			return Trace{}, fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	if err := setArrivals(jobs, arrivals, rows); err != nil {
		return Trace{}, err
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return Trace{Jobs: jobs, Warning: clockChangeWarning(arrivals, time.Local)}, nil
}

// parse leaves the job's arrival unset, since a timestamp counts from the earliest of all rows.
func (r row) parse(numbers numberStyle) (a arrival, j Job, err error) {
	if a, err = parseCell(arrivalColumn, r.arrival, numbers, parseArrival); err != nil {
		return a, j, err
	}
	if j.Duration, err = parseCell(durationColumn, r.duration, numbers, parseDuration); err != nil {
		return a, j, err
	}
	j.CPU, err = parseCell(cpuColumn, r.cpu, numbers, ParseCPU)
	return a, j, err
}

func parseCell[T arrival | time.Duration | resource.Quantity](column, text string, numbers numberStyle, parse func(string) (T, error)) (value T, _ error) {
	plain, err := numbers.withPoint(text)
	if err == nil {
		value, err = parse(plain)
	}
	if err != nil {
		return value, fmt.Errorf("%s: %w, got %.60q", column, err, text)
	}
	return value, nil
}

func setArrivals(jobs []Job, arrivals []arrival, rows []row) error {
	first := lo.MinBy(lo.Range(len(rows)), func(a, b int) bool { return arrivals[a].at.Before(arrivals[b].at) })
	start := lo.Ternary(arrivals[0].kind == offset, time.Time{}, arrivals[first].at)
	for i, a := range arrivals {
		if a.kind != arrivals[0].kind {
			return fmt.Errorf("line %d: arrival: %.60q is %s, but line %d has %s; write all alike", rows[i].line, rows[i].arrival, a.kind, rows[0].line, arrivals[0].kind)
		}
	}
	if arrivals[0].kind == offset && strings.Contains(rows[first].arrival, ":") && arrivals[first].at.Sub(start) >= time.Hour {
		return fmt.Errorf("line %d: arrival: the earliest is %.60q, which may be a time of day; add the date, or count from 0:00:00", rows[first].line, rows[first].arrival)
	}
	if areSerialDates(arrivals) {
		return fmt.Errorf("line %d: arrival: the earliest is %.60q, which looks like a spreadsheet's serial date; format the column "+
			"as a date and time before you export it, or write seconds with their unit, as in 90s", rows[first].line, rows[first].arrival)
	}
	for i, a := range arrivals {
		if jobs[i].Arrival = a.at.Sub(start); jobs[i].Arrival > MaxTime {
			return fmt.Errorf("line %d: arrival: %.60q is more than 24h after the earliest, on line %d; split the trace", rows[i].line, rows[i].arrival, rows[first].line)
		}
	}
	return nil
}
