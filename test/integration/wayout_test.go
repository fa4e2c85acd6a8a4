package integration

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

// wayOuts reads the text of each decide.WayOut constant from the source, by the constant's name.
var wayOuts = sync.OnceValue(func() map[string]string {
	texts := map[string]string{}
	for _, path := range lo.Must(filepath.Glob("../../internal/decide/*.go")) {
		for node := range ast.Preorder(lo.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0))) {
			if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == "WayOut" && len(spec.Values) == 1 {
				var text string
				for part := range ast.Preorder(spec.Values[0]) {
					if literal, ok := part.(*ast.BasicLit); ok {
						text += lo.Must(strconv.Unquote(literal.Value))
					}
				}
				texts[spec.Names[0].Name] = text
			}
		}
	}
	return texts
})

// expectAdvice checks that the plugin gives that way out for a node.
func (r rig) expectAdvice(node, wayOut string) {
	GinkgoHelper()
	r.reconcile("scaledown.presence")
	Expect(wayOuts()).To(HaveKey(wayOut))
	Expect(newShell().out("why " + node)).To(ContainSubstring("Way out: %s\n", wayOuts()[wayOut]))
}

// seeGo lets the controllers work, with replacements that are ready at once, until the NodeClaim is deleted.
func (r rig) seeGo(claim string) {
	GinkgoHelper()
	for turn := 0; turn < 3 && !slices.Contains(deleted(), claim); turn++ {
		r.reconcile("static.deprovisioning")
		if len(part[queue](r).GetCommands()) == 0 {
			r.synced().disrupt()
		}
		initializeLaunched()
		r.execute(part[queue](r).GetCommands())
	}
	Expect(deleted()).To(ContainElement(claim))
}

// The report has every spec's labels, also where only some are run.
var _ = ReportAfterSuite("Each way out has a spec that follows it", func(report Report) {
	var followed []string
	for _, spec := range report.SpecReports {
		for _, label := range spec.Labels() {
			if name, ok := strings.CutPrefix(label, "wayout:"); ok {
				followed = append(followed, name)
			}
		}
	}
	Expect(lo.Uniq(followed)).To(ConsistOf(lo.Keys(wayOuts())))
})
