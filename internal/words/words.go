// Package words has the turns of phrase that the controller, the plugin and the simulator share.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/samber/lo"
)

// Count is such as "1 node" or "3 nodes".
func Count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, lo.Ternary(n == 1, "", "s"))
}

// Some names the first items and counts the rest.
func Some[T any](items []T, shown int) string {
	names := lo.Map(lo.Slice(items, 0, shown), func(item T, _ int) string { return fmt.Sprint(item) })
	return strings.Join(names, ", ") + More(len(items)-shown)
}

// More follows a list that leaves out n items.
func More(n int) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf(" (+%d more)", n)
}

// ForShell quotes text so that a shell reads it as one word.
func ForShell(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Time is a moment as messages give it.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// TimeInZone is Time, and then what a clock shows in the moment's own zone, unless that is UTC.
func TimeInZone(t time.Time) string {
	if t.Location() == time.UTC {
		return Time(t)
	}
	return fmt.Sprintf("%s (%s)", Time(t), LocalTime(t))
}

// LocalTime is what a clock shows in the moment's own zone.
func LocalTime(t time.Time) string {
	return t.Format("Mon 2 Jan 15:04") + " in " + t.Location().String()
}

// Printable spells out whatever a terminal would not simply show, line breaks included.
func Printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			shown.WriteRune(r)
		} else {
			shown.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return shown.String()
}

// PrintableLines is Printable for text that may have line breaks and tabs of its own.
func PrintableLines(text string) string {
	return strings.Join(lo.Map(strings.Split(text, "\n"), func(line string, _ int) string {
		return strings.Join(lo.Map(strings.Split(line, "\t"), func(cell string, _ int) string { return Printable(cell) }), "\t")
	}), "\n")
}
