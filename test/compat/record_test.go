package compat

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/onsi/gomega/gcustom"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
)

const recordFolder = "testdata/release"

// facts are lines that each say one thing that a product offers, such as a flag's default. An addition to the product
// only adds lines, while a removal or a change loses one.
type facts = sets.Set[string]

// recorded reads a file of the record, without its comments.
func recorded(file string) facts {
	lines := strings.Split(string(lo.Must(os.ReadFile(filepath.Join(recordFolder, file)))), "\n")
	return sets.New(lo.Reject(lines, func(line string, _ int) bool { return line == "" || line[0] == '#' })...)
}

// keepRecord wants every fact of the file. Of the release it wants no others, so that the record is known to be whole.
func (c checkout) keepRecord(file string) types.GomegaMatcher {
	want := recorded(file)
	var report string
	return gcustom.MakeMatcher(func(offered facts) (bool, error) {
		report = section("In "+file+", but not offered", want.Difference(offered))
		if c == release {
			report += section("Offered by the release, but not in "+file, offered.Difference(want))
		}
		return report == "", nil
	}).WithTemplate("{{.Data}}", &report)
}

func section(heading string, lines facts) string {
	if lines.Len() == 0 {
		return ""
	}
	return heading + ":\n" + strings.Join(sets.List(lines), "\n") + "\n"
}
