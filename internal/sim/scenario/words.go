package scenario

import (
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// maxListed keeps a message about a large pool to one line.
const maxListed = 6

func inPool(pool string) string {
	if pool == "" {
		return ""
	}
	return " in pool " + pool
}

func quoted(names []string, separator string) string {
	return strings.Join(lo.Map(names, func(name string, _ int) string { return strconv.Quote(name) }), separator)
}

func listed(items []string) string { return words.Some(items, maxListed) }
