package jobtrace

import (
	"encoding/csv"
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

// readRows skips whatever stands above the header, such as a title or Excel's "sep=;".
func readRows(text string) (header, []row, error) {
	h, above, err := findHeader(text)
	if err != nil {
		return header{}, nil, err
	}
	// Empty lines keep the line numbers.
	records := newReader(strings.Repeat("\n", above)+strings.SplitAfterN(text, "\n", above+1)[above], h.separator)
	var rows []row
	for seenHeader := false; ; seenHeader = true {
		cells, err := readCells(records)
		if errors.Is(err, io.EOF) {
			return h, rows, nil
		} else if err != nil {
			return header{}, nil, err
		}
		line, _ := records.FieldPos(0)
		switch {
		case !seenHeader || strings.Join(cells, "") == "" || h.isComment(cells):
		case len(rows) == MaxJobs:
			return header{}, nil, fmt.Errorf("line %d: over the limit of %d jobs", line, MaxJobs)
		case h.isShort(cells) || strings.Join(cells[min(h.width, len(cells)):], "") != "":
			// A decimal comma among commas shifts the cells, which must not pass for other values.
			return header{}, nil, fmt.Errorf("line %d: %s, but the header has %d", line, words.Count(len(cells), "cell"), h.width)
		default:
			rows = append(rows, row{line: line, arrival: cells[h.arrival], duration: cells[h.duration], cpu: cells[h.cpu]})
		}
	}
}

func newReader(text string, separator rune) *csv.Reader {
	records := csv.NewReader(strings.NewReader(text))
	records.Comma, records.FieldsPerRecord = separator, -1
	return records
}

func readCells(records *csv.Reader) ([]string, error) {
	cells, err := records.Read()
	return lo.Map(cells, func(cell string, _ int) string { return strings.TrimSpace(cell) }), err
}

func (h header) isShort(cells []string) bool { return len(cells) <= max(h.arrival, h.duration, h.cpu) }

// spreadsheetError is such as #DIV/0!, #N/A, or the #### of a column that is too narrow.
var spreadsheetError = regexp.MustCompile(`^#[#A-Z][#A-Z0-9/]*[!?]?$`)

// isComment is false of a row that begins with an ID such as #12, or with a spreadsheet's error.
func (h header) isComment(cells []string) bool {
	inPlaceOfValue := min(h.arrival, h.duration, h.cpu) == 0 && !spreadsheetError.MatchString(cells[0])
	return strings.HasPrefix(cells[0], "#") && (inPlaceOfValue || h.isShort(cells))
}

// findHeader also returns the number of lines above it.
func findHeader(text string) (header, int, error) {
	// closest is about the line that has the most of the three names.
	closest, most := errNoJobs, -1
	first := len(text) - len(strings.TrimLeft(text, ",;\t\n "))
	for above, start := 0, 0; start < len(text); above++ {
		line, _, _ := strings.Cut(text[start:], "\n")
		for _, separator := range lo.Ternary(strings.Trim(line, ",;\t ") == "", "", ",;\t") {
			// A quoted name can hold a line break. That is allowed for only on the first line, to keep the search linear.
			cells, _ := readCells(newReader(lo.Ternary(start <= first, text[start:], line), separator))
			h, found, err := headerOf(cells, separator)
			if err == nil {
				return h, above, nil
			}
			if found > most {
				closest, most = fmt.Errorf("line %d: %w", above+1, err), found
			}
			// Skipping it as a title would lose a job.
			if lo.CountBy(cells, looksLikeValue) >= 3 && !strings.HasPrefix(line, "#") {
				return header{}, 0, closest
			}
		}
		start += len(line) + 1
	}
	return header{}, 0, closest
}

// headerOf also says how many of the three names the cells have.
func headerOf(cells []string, separator rune) (_ header, found int, _ error) {
	names := lo.Map(cells, func(cell string, _ int) string { return strings.ToLower(cell) })
	wanted := []string{arrivalColumn, durationColumn, cpuColumn}
	found = len(lo.Intersect(wanted, names))
	for _, name := range wanted {
		if n := lo.Count(names, name); n != 1 {
			return header{}, found, fmt.Errorf("want a header with one column %q, got %d in %.80q", name, n, strings.Join(cells, string(separator)))
		}
	}
	return header{
		separator: separator, width: len(cells),
		arrival: slices.Index(names, arrivalColumn), duration: slices.Index(names, durationColumn), cpu: slices.Index(names, cpuColumn),
	}, found, nil
}
