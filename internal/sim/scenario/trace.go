package scenario

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

const (
	maxTraceBytes = 4 << 20
	// maxTraceTime catches timestamps in place of offsets, which would wait for decades.
	maxTraceTime = 24 * time.Hour

	wantCPU = "a positive number of CPUs such as 2, 0.5 or 500m"
)

var (
	// cpuPattern leaves out the other suffixes of a quantity, where 500M is half a billion CPUs.
	cpuPattern      = regexp.MustCompile(`^[0-9]{0,9}\.?[0-9]{1,18}m?$`)
	secondsPattern  = regexp.MustCompile(`^[0-9.]+$`)
	exponentPattern = regexp.MustCompile(`^[0-9.]+[eE][-+]?[0-9]{1,2}$`)
)

// readTrace reads jobs from CSV, and returns them in order of arrival.
func readTrace(r io.Reader) ([]job, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxTraceBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxTraceBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxTraceBytes>>20)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("not UTF-8 text; save it as CSV in UTF-8")
	}
	rows := csv.NewReader(strings.NewReader(text))
	rows.FieldsPerRecord = -1
	if i := strings.IndexAny(text, ",;\t"); i >= 0 {
		rows.Comma = rune(text[i])
	}
	var (
		header *traceHeader
		jobs   []job
	)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		row = lo.Map(row, func(cell string, _ int) string { return strings.TrimSpace(cell) })
		switch {
		case strings.Join(row, "") == "":
		case header == nil:
			header, err = parseTraceHeader(row)
		case len(jobs) == maxJobs:
			err = fmt.Errorf("over the limit of %d jobs", maxJobs)
		default:
			var j job
			j, err = header.job(row)
			jobs = append(jobs, j)
		}
		if err != nil {
			line, _ := rows.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
	if len(jobs) == 0 {
		return nil, errors.New("no jobs; want the header arrival,duration,cpu and a row for each job")
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(a.arrival, b.arrival) })
	return jobs, nil
}

// traceHeader says how many columns there are, and where the three that matter lie.
type traceHeader struct{ width, arrival, duration, cpu int }

func parseTraceHeader(row []string) (*traceHeader, error) {
	names := lo.Map(row, func(cell string, _ int) string { return strings.ToLower(cell) })
	for _, name := range []string{"arrival", "duration", "cpu"} {
		if n := lo.Count(names, name); n != 1 {
			return nil, fmt.Errorf("want a header with one column %q, got %d in %.80q", name, n, strings.Join(row, ","))
		}
	}
	return &traceHeader{
		width: len(row), arrival: slices.Index(names, "arrival"), duration: slices.Index(names, "duration"), cpu: slices.Index(names, "cpu"),
	}, nil
}

func (h traceHeader) job(row []string) (job, error) {
	// A decimal comma among commas shifts the cells, which must not pass for other values.
	if len(row) <= max(h.arrival, h.duration, h.cpu) || strings.Join(row[min(h.width, len(row)):], "") != "" {
		return job{}, fmt.Errorf("%s, but the header has %d", words.Count(len(row), "cell"), h.width)
	}
	var (
		j  job
		ok bool
	)
	if j.arrival, ok = parseTraceTime(row[h.arrival]); !ok {
		return job{}, badCell("arrival", "the time since the start, such as 90 or 1m30s, up to 24h", row[h.arrival])
	}
	if j.duration, ok = parseTraceTime(row[h.duration]); !ok {
		return job{}, badCell("duration", "a time such as 90 or 1m30s, up to 24h", row[h.duration])
	}
	if j.cpu, ok = parseCPU(row[h.cpu]); !ok {
		return job{}, badCell("cpu", wantCPU, row[h.cpu])
	}
	return j, nil
}

func badCell(column, want, got string) error {
	hint := lo.Ternary(strings.Contains(got, ","), "; write numbers with a decimal point and no commas", "")
	return fmt.Errorf("%s: want %s, got %.60q%s", column, want, got, hint)
}

func parseTraceTime(text string) (time.Duration, bool) {
	if text = withoutExponent(text); secondsPattern.MatchString(text) {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0 && d <= maxTraceTime
}

func parseCPU(text string) (resource.Quantity, bool) {
	if text = withoutExponent(text); !cpuPattern.MatchString(text) {
		return resource.Quantity{}, false
	}
	cpu, err := resource.ParseQuantity(text)
	return cpu, err == nil && cpu.Sign() > 0
}

// withoutExponent spells out a number such as 1.5E+02, which spreadsheets write.
func withoutExponent(text string) string {
	if number, err := strconv.ParseFloat(text, 64); err == nil && exponentPattern.MatchString(text) {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return text
}
