package scenario

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"
)

// maxListed keeps a message about a large pool to one line.
const maxListed = 6

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func inPool(pool string) string {
	if pool == "" {
		return ""
	}
	return " in pool " + pool
}

func quoted(names []string, separator string) string {
	return strings.Join(lo.Map(names, func(name string, _ int) string { return strconv.Quote(name) }), separator)
}

func listed(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}
