package jobtrace

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// row has the three cells of a job as they were written.
type row struct {
	line                   int
	arrival, duration, cpu string
}

// header says how the cells are separated, how many there are, and where the three that matter lie.
type header struct {
	separator                     rune
	width, arrival, duration, cpu int
}

// maxTitleLines bounds the search for the header, which tries each separator on each line.
const maxTitleLines = 200

// readRows skips whatever stands above the header, such as a title or Excel's "sep=;".
func readRows(text string) (header, []row, error) {
	h, below, err := findHeader(text)
	if err != nil {
		return header{}, nil, err
	}
	var (
		rows       []row
		endsInSums bool
	)
	for {
		cells, line, err := below.next()
		switch {
		case errors.Is(err, io.EOF) && endsInSums:
			return header{}, nil, fmt.Errorf("line %d: this looks like a row of totals, which is no job; delete it", rows[len(rows)-1].line)
		case errors.Is(err, io.EOF):
			return h, rows, nil
		case err != nil:
			return header{}, nil, err
		case areEmpty(cells) || h.isComment(cells):
		case len(rows) == MaxJobs:
			return header{}, nil, fmt.Errorf("line %d: over the limit of %d jobs", line, MaxJobs)
		case h.isShort(cells) || !areEmpty(cells[min(h.width, len(cells)):]):
			// A decimal comma among commas shifts the cells, which must not pass for other values.
			return header{}, nil, fmt.Errorf("line %d: %s, but the header has %d, in %s",
				line, words.Count(len(cells), "cell"), h.width, quote(cells, h.separator))
		default:
			rows = append(rows, row{line: line, arrival: cells[h.arrival], duration: cells[h.duration], cpu: cells[h.cpu]})
			endsInSums = slices.ContainsFunc(cells, totalsLabel.MatchString)
		}
	}
}

var totalsLabel = regexp.MustCompile(`(?i)^(grand )?totals?:?$`)

// quote shows the start of a row.
func quote(cells []string, separator rune) string {
	return fmt.Sprintf("%.80q", strings.Join(lo.Slice(cells, 0, 80), string(separator)))
}

func areEmpty(cells []string) bool { return lo.EveryBy(cells, lo.IsEmpty) }

func (h header) isShort(cells []string) bool { return len(cells) <= max(h.arrival, h.duration, h.cpu) }

// spreadsheetError is such as #DIV/0!, #N/A, or the #### of a column that is too narrow.
var spreadsheetError = regexp.MustCompile(`^#[#A-Z][#A-Z0-9/]*[!?]?$`)

// isComment is false of a row that begins with an ID such as #12, or with a spreadsheet's error.
func (h header) isComment(cells []string) bool {
	inPlaceOfValue := min(h.arrival, h.duration, h.cpu) == 0 && !spreadsheetError.MatchString(cells[0])
	return strings.HasPrefix(cells[0], "#") && (inPlaceOfValue || h.isShort(cells))
}

// findHeader also returns the rows below it.
func findHeader(text string) (header, *records, error) {
	// closest is about the line that has the most of the three names.
	closest, most := errNoJobs, -1
	above, start, titles := -1, 0, 0
	for line := range strings.Lines(text) {
		rest := text[start:]
		above, start = above+1, start+len(line)
		if strings.Trim(line, ",;\t\n ") == "" {
			continue
		}
		if titles > maxTitleLines {
			return header{}, nil, fmt.Errorf("line %d: over the limit of %d lines above the header; %w", above+1, maxTitleLines, closest)
		}
		if len(line) > maxRowBytes {
			return header{}, nil, tooWideError{line: above + 1}
		}
		for _, separator := range ",;\t" {
			// A quoted name can hold a line break. That is allowed for only on the first line, to keep the search linear.
			cells, _, _ := newRecords(lo.Ternary(titles == 0, rest, line), above, separator).next()
			h, found, err := headerOf(cells, separator)
			if err == nil {
				below := newRecords(rest, above, separator)
				_, _, err := below.next()
				return h, below, err
			}
			if found > most {
				closest, most = fmt.Errorf("line %d: %w", above+1, err), found
			}
			// Skipping it as a title would lose a job.
			if lo.CountBy(cells, looksLikeValue) >= 3 && !strings.HasPrefix(line, "#") {
				return header{}, nil, closest
			}
		}
		titles++
	}
	return header{}, nil, closest
}

// headerOf also says how many of the three names the cells have.
func headerOf(cells []string, separator rune) (_ header, found int, _ error) {
	names := lo.Map(cells, func(cell string, _ int) string { return strings.ToLower(cell) })
	wanted := []string{arrivalColumn, durationColumn, cpuColumn}
	found = lo.CountBy(wanted, func(name string) bool { return slices.Contains(names, name) })
	for _, name := range wanted {
		if n := lo.Count(names, name); n != 1 {
			return header{}, found, fmt.Errorf("want a header with one column %q, got %d in %s", name, n, quote(cells, separator))
		}
	}
	return header{
		separator: separator, width: len(cells),
		arrival: slices.Index(names, arrivalColumn), duration: slices.Index(names, durationColumn), cpu: slices.Index(names, cpuColumn),
	}, found, nil
}
