// Package print has the values that the commands' results share, and writes a result as text, JSON or YAML.
package print

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// Format is the value of --output.
type Format string

// The formats.
const (
	Text Format = ""
	JSON Format = "json"
	YAML Format = "yaml"
)

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (f *Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	if *f = Format(value); *f != JSON && *f != YAML {
		return errors.New("want json or yaml")
	}
	return nil
}

// Result is a command's answer. Its exported fields are the documented JSON.
type Result interface{ Text(*Page) }

// Print writes the result in this format.
func (f Format) Print(out io.Writer, r Result) error {
	data, err := f.Render(r)
	if err != nil {
		return fmt.Errorf("encoding the result, %w", err)
	}
	if _, err := out.Write(data); err != nil {
		return fmt.Errorf("printing the result, %w", err)
	}
	return nil
}

// Render returns what Print would write.
func (f Format) Render(r Result) ([]byte, error) {
	switch f {
	case YAML:
		data, err := JSON.Render(r)
		if err != nil {
			return nil, err
		}
		data, err = yaml.JSONToYAML(data)
		return escapeControls(data), err
	case JSON:
		data, err := json.MarshalIndent(r, "", "  ")
		return append(escapeControls(data), '\n'), err
	default:
		var p Page
		r.Text(&p)
		return p.buffer.Bytes(), nil
	}
}

// escapeControls escapes the controls above ASCII's, which JSON and YAML allow in a string and a terminal would obey.
func escapeControls(document []byte) []byte {
	if !slices.ContainsFunc(document, func(b byte) bool { return b > '~' }) {
		return document
	}
	escaped := bytes.NewBuffer(make([]byte, 0, len(document)+1))
	for _, r := range string(document) {
		if r <= '~' || !unicode.In(r, unicode.Cc, unicode.Cf) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(escaped, `\u%04x`, unit)
		}
	}
	return escaped.Bytes()
}

// Page collects text. It has no way in that bypasses words.Printable, because nearly every line quotes the cluster.
type Page struct{ buffer bytes.Buffer }

// Line adds one line.
func (p *Page) Line(format string, args ...any) {
	p.buffer.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n")
}

// Table adds rows whose cells are aligned in columns.
func (p *Page) Table(rows [][]string) {
	columns := tabwriter.NewWriter(&p.buffer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = words.Printable(row[i])
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // A buffer takes every write.
}

// Notes adds the first notes, and counts the rest.
func (p *Page) Notes(notes []Note, shown int) {
	for _, n := range lo.Slice(notes, 0, shown) {
		p.Line("Note: on %s, %s.", n.Object, n.Message)
	}
	if rest := len(notes) - shown; rest > 0 {
		p.Line("%s (-o yaml).", words.Count(rest, "more note"))
	}
}

// Warnings adds a line for each warning.
func (p *Page) Warnings(warnings []string) {
	for _, warning := range warnings {
		p.Line("Warning: %s", warning)
	}
}

// None fills a cell that has no value.
const None = "-"

// Age is the time between two moments as kubectl writes it. Clocks differ, so it is never negative.
func Age(from, to time.Time) string {
	if from.IsZero() {
		return None
	}
	return duration.HumanDuration(max(0, to.Sub(from)))
}

// Deadline gives a moment, and how long it is until then.
func Deadline(until, now time.Time) string {
	if until.Before(now) {
		return until.Format(time.RFC3339) + " (passed)"
	}
	return fmt.Sprintf("%s (in %s)", until.Format(time.RFC3339), Age(now, until))
}

// These bounds keep the text readable. JSON has everything.
const (
	MaxDetailRunes = 160
	MaxTableNotes  = 5
	MaxListed      = 20
)
