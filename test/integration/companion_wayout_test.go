package integration

import (
	"flag"
	"path"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/options"
)

// extensionsAlone matches the keys, flags and commands that do nothing beside the companion.
func extensionsAlone() *regexp.Regexp {
	terms := []string{`kubectl scaledown (remove|replace|cost)`}
	for _, key := range keys.OfExtensionAlone() {
		// A name of one word, such as "replace", is also plain English.
		terms = append(terms, regexp.QuoteMeta(lo.Ternary(strings.Contains(path.Base(key), "-"), path.Base(key), key)))
	}
	extension, companion := flag.NewFlagSet("", flag.ContinueOnError), flag.NewFlagSet("", flag.ContinueOnError)
	new(options.Flags).AddFlags(&coreoptions.FlagSet{FlagSet: extension})
	Expect(new(options.Companion).AddFlags(companion)).To(Succeed())
	extension.VisitAll(func(f *flag.Flag) {
		if companion.Lookup(f.Name) == nil {
			terms = append(terms, "--"+f.Name)
		}
	})
	return regexp.MustCompile(strings.Join(terms, "|"))
}

var _ = It("No way out beside stock needs the extension without saying so", func() {
	// These are for surges, rollouts, windows, the rate, the cap and the remove key, whose rules find nothing beside stock. internal/decide has that spec.
	neverGiven := []string{
		"askForSurge", "switchOnSurge", "waitForObstacle", "mendSuccessor", "waitForPause", "waitForTurn", "freeCap", "correctMark",
		"mendOrWaive", "passWindow", "waitForWindow", "waitForRate", "waitForHurried",
	}
	Expect(lo.Keys(wayOuts())).To(ContainElements(neverGiven))
	terms := extensionsAlone()
	for name, text := range lo.OmitByKeys(wayOuts(), neverGiven) {
		saysSo := strings.Contains(string(decide.WayOut(text).BesideStock()), "the extension")
		Expect(saysSo).To(Equal(terms.MatchString(text) || strings.Contains(text, "the extension")), "%s: %s", name, text)
	}
})
