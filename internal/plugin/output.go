package plugin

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

// format is the value of --output.
type format string

const (
	formatText format = ""
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if *f = format(value); *f != formatJSON && *f != formatYAML {
		return errors.New("want json or yaml")
	}
	return nil
}

// result is a command's answer. Its exported fields are the documented JSON.
type result interface{ text(*page) }

func (f format) print(out io.Writer, r result) error {
	data, err := f.render(r)
	if err != nil {
		return fmt.Errorf("encoding the result, %w", err)
	}
	if _, err := out.Write(data); err != nil {
		return fmt.Errorf("printing the result, %w", err)
	}
	return nil
}

func (f format) render(r result) ([]byte, error) {
	switch f {
	case formatYAML:
		data, err := formatJSON.render(r)
		if err != nil {
			return nil, err
		}
		data, err = yaml.JSONToYAML(data)
		return escapeControls(data), err
	case formatJSON:
		data, err := json.MarshalIndent(r, "", "  ")
		return append(escapeControls(data), '\n'), err
	default:
		var p page
		r.text(&p)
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

// page collects text. It has no way in that bypasses words.Printable, because nearly every line quotes the cluster.
type page struct{ buffer bytes.Buffer }

func (p *page) line(format string, args ...any) {
	p.buffer.WriteString(words.Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) table(rows [][]string) {
	columns := tabwriter.NewWriter(&p.buffer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = words.Printable(row[i])
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // A buffer takes every write.
}

func (p *page) notes(notes []note, shown int) {
	for _, n := range lo.Slice(notes, 0, shown) {
		p.line("Note: on %s, %s.", n.Object, n.Message)
	}
	if rest := len(notes) - shown; rest > 0 {
		p.line("%s (-o yaml).", words.Count(rest, "more note"))
	}
}

func (p *page) warnings(warnings []string) {
	for _, warning := range warnings {
		p.line("Warning: %s", warning)
	}
}

// none fills a cell that has no value.
const none = "-"

// age is the time between two moments as kubectl writes it. Clocks differ, so it is never negative.
func age(from, to time.Time) string {
	if from.IsZero() {
		return none
	}
	return duration.HumanDuration(max(0, to.Sub(from)))
}

func deadline(until, now time.Time) string {
	if until.Before(now) {
		return until.Format(time.RFC3339) + " (passed)"
	}
	return fmt.Sprintf("%s (in %s)", until.Format(time.RFC3339), age(now, until))
}
