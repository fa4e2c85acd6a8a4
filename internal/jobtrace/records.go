package jobtrace

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxRowBytes bounds one row, for which the CSV library needs 40 times its size if the cells are empty.
const maxRowBytes = 64 << 10

// records reads the rows of a text, and never more than one row may have.
type records struct {
	text   string
	window *io.LimitedReader
	csv    *csv.Reader
	// above is the number of the file's lines that come before the text.
	above int
}

func newRecords(text string, above int, separator rune) *records {
	window := &io.LimitedReader{R: strings.NewReader(text)}
	r := &records{text: text, window: window, csv: csv.NewReader(window), above: above}
	r.csv.Comma, r.csv.FieldsPerRecord, r.csv.ReuseRecord = separator, -1, true
	return r
}

// next returns the trimmed cells of a row, which are good until the next call, and the line on which it begins.
func (r *records) next() (cells []string, line int, err error) {
	// The library skips empty lines, which are no part of the row.
	read := int(r.csv.InputOffset())
	start := len(r.text) - len(strings.TrimLeft(r.text[read:], "\n"))
	r.window.N = int64(start - read + maxRowBytes + 1)
	cells, err = r.csv.Read()
	if int(r.csv.InputOffset())-start > maxRowBytes {
		return nil, 0, tooWideError{line: r.above + strings.Count(r.text[:start], "\n") + 1}
	}
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		syntax.StartLine += r.above
		syntax.Line += r.above
	}
	if err == nil {
		line, _ = r.csv.FieldPos(0)
	}
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells, r.above + line, err
}

type tooWideError struct{ line int }

func (e tooWideError) Error() string {
	return fmt.Sprintf("line %d: over the limit of %d KiB in one row; is a quote not closed?", e.line, maxRowBytes>>10)
}
