package core_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/version"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func TestCore(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Core")
}

var _ = ReportAfterSuite("What this core lacks", ReportLacks)

var coreFolder = sync.OnceValue(func() string {
	return strings.TrimSpace(string(lo.Must(exec.Command("go", "list", "-m", "-f={{.Dir}}", version.CoreModule).Output())))
})

// filesOf takes a pattern below core's pkg/controllers.
func filesOf(pattern string) []string {
	GinkgoHelper()
	files := lo.Must(filepath.Glob(filepath.Join(coreFolder(), "pkg", "controllers", pattern)))
	Expect(files).NotTo(BeEmpty(), pattern)
	return lo.Reject(files, func(file string, _ int) bool { return strings.HasSuffix(file, "_test.go") })
}

func literalsIn(pattern string) (literals []string) {
	GinkgoHelper()
	for _, file := range filesOf(pattern) {
		for node := range ast.Preorder(lo.Must(parser.ParseFile(token.NewFileSet(), file, nil, 0))) {
			if literal, is := node.(*ast.BasicLit); is && literal.Kind == token.STRING {
				literals = append(literals, lo.Must(strconv.Unquote(literal.Value)))
			}
		}
	}
	return literals
}

var _ = Describe("The source of core", func() {
	DescribeTable("has the name", func(name, files string) { Expect(literalsIn(files)).To(ContainElement(name)) },
		Entry(nil, core.ProvisionerName, "provisioning/provisioner.go"),
		Entry(nil, core.DisruptionName, "disruption/controller.go"),
		Entry(nil, core.LegacyRepairName, "node/*/controller.go"),
		Entry(nil, core.LifecycleName, "nodeclaim/lifecycle/controller.go"),
		Entry(nil, core.NodeStateName, "state/informer/node.go"),
		Entry(nil, core.StaticProvisioningName, "static/provisioning/controller.go"),
		Entry(nil, core.TemplateDrifted, "nodeclaim/disruption/drift.go"),
	)

	It("has the names that came with v1.15", func() {
		NeedsCore("v1.15", "reboots, repair under budgets and disruption-cost")
		Expect(literalsIn("../apis/v1/*.go")).To(ContainElements(core.Rebooting, core.RebootSucceeded, string(core.Unhealthy), "/"+filepath.Base(core.DisruptionCostKey)))
	})

	DescribeTable("has the number", func(declaration string, number any, file string) {
		Expect(os.ReadFile(filesOf(file)[0])).To(MatchRegexp(declaration, number))
	},
		Entry(nil, `commandValidationDelay += %v \* time.Second`, core.ValidationDelay.Seconds(), "disruption/consolidation.go"),
		Entry(nil, `pollingPeriod += %v \* time.Second`, core.PollingPeriod.Seconds(), "disruption/controller.go"),
		Entry(nil, `maxParallel := .*, %v\)`, core.MaxCommandSize, "disruption/multinodeconsolidation.go"),
		Entry(nil, `evictionQueueMaxDelay += %v \* time.Second`, core.EvictionRetryDelay.Seconds(), "node/termination/terminator/eviction.go"),
		Entry(nil, `minRetryDuration += %v \* time.Minute`, 10, "disruption/queue.go"),
	)

	DescribeTable("has a text with", func(text, files string) {
		// Core makes some into sentences.
		Expect(literalsIn(files)).To(ContainElement(MatchRegexp("(?i)" + regexp.QuoteMeta(text))))
	},
		Entry(nil, core.NoPlaceText, "provisioning/scheduling/scheduler.go"),
		Entry(nil, core.NothingCheaperText, "disruption/consolidation.go"),
		Entry(nil, core.MinValuesText, "disruption/consolidation.go"),
		Entry(nil, core.SpotToSpotOffText, "disruption/consolidation.go"),
		Entry(nil, core.TooFewSpotTypesText, "disruption/consolidation.go"),
		Entry(nil, core.PoolPolicyText+"%q has consolidation", "disruption/consolidation.go"),
		Entry(nil, core.BufferText, "disruption/emptiness.go"),
		Entry(nil, core.EvictedText, "node/termination/terminator/events/events.go"),
		Entry(nil, core.NoInstanceTypesText, "disruption/types.go"),
	)

	verb := regexp.MustCompile(`%0?\d*[sdwv]`)
	// Each verb of a format gets the value, and its structured error adds the suffix.
	DescribeTable("has a format that fits", func(pattern fmt.Stringer, files, value, suffix string) {
		Expect(lo.Map(literalsIn(files), func(format string, _ int) string { return verb.ReplaceAllString(format, value) + suffix })).
			To(ContainElement(MatchRegexp(pattern.String())))
	},
		EntryDescription("%[1]s"),
		Entry(nil, core.UnplacedPod, "provisioning/scheduling/scheduler.go", "a", ""),
		Entry(nil, core.UnnamedPods, "provisioning/scheduling/scheduler.go", "2", ""),
		Entry(nil, core.NewNodes, "disruption/consolidation.go", "2", ""),
		Entry(nil, core.BootingNode, "disruption/helpers.go", "nodeclaim/a", ""),
		Entry(nil, core.PoolAtLimits, "provisioning/scheduling/scheduler.go", "", " (NodePool=a)"),
		Entry(nil, core.PlaceholderHost, "provisioning/scheduling/nodeclaim.go", "2", ""),
		Entry(nil, core.NominatedClaim, "provisioning/scheduling/events.go", "nodeclaim/a", ""),
		Entry(nil, core.CapacityError, "nodeclaim/lifecycle/events.go", "a", ""),
		Entry(nil, core.CreateError, "disruption/queue.go", "refused", " (command-id=a)"),
		Entry(nil, core.MarkError, "disruption/queue.go", "refused", " (command-id=a)"),
		Entry(nil, core.AwaitedVolumes, "node/termination/terminator/events/events.go", "a", ""),
	)

	It("has each text for a pod that no node would match", func() {
		literals := append(literalsIn("provisioning/scheduling/*.go"), literalsIn("../scheduling/taints.go")...)
		for text := range strings.SplitSeq(core.NoMatchingNode.String()+"|"+core.NoOffering.String(), "|") {
			Expect(literals).To(ContainElement(ContainSubstring(text)))
		}
	})

	It("names the pod that has do-not-disrupt", func() {
		Expect(os.ReadFile(filesOf("state/statenode.go")[0])).To(MatchRegexp(`do-not-disrupt" annotation.*, "Pod", `))
		Expect(core.BlamedPod.MatchString("annotation (Pod=a/b)")).To(BeTrue())
	})
})
