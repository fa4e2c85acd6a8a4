// Package words has the turns of phrase that the controller, the plugin and the simulator share.
package words

import (
	"fmt"
	"strings"
	"time"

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
