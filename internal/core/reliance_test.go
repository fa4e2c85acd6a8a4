package core_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/version"
)

func TestCore(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Core")
}

var coreDir = sync.OnceValue(func() string {
	return strings.TrimSpace(string(lo.Must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", version.CoreModule).Output())))
})

func source(path string) string {
	return string(lo.Must(os.ReadFile(filepath.Join(coreDir(), "pkg", "controllers", path))))
}

// These fail fast when core rewords something. The specs in test/integration show that the texts arrive as expected.
var _ = DescribeTable("Core's source has", func(path, text string) {
	Expect(strings.Contains(strings.ToLower(source(path)), strings.ToLower(text))).To(BeTrue(), "%s lacks %s", path, text)
},
	EntryDescription("in %s: %s"),
	Entry(nil, "provisioning/provisioner.go", strconv.Quote(core.ProvisionerName)),
	Entry(nil, "disruption/controller.go", strconv.Quote(core.DisruptionName)),
	Entry(nil, "nodeclaim/lifecycle/controller.go", strconv.Quote(core.LifecycleName)),
	Entry(nil, "state/informer/node.go", strconv.Quote(core.NodeStateName)),
	Entry(nil, "static/provisioning/controller.go", strconv.Quote(core.StaticProvisioningName)),
	Entry(nil, "disruption/consolidation.go", fmt.Sprintf("commandValidationDelay = %d * time.Second", core.ValidationDelay/time.Second)),
	Entry(nil, "disruption/multinodeconsolidation.go", fmt.Sprintf("0, %d)", core.MaxCommandSize)),
	Entry(nil, "provisioning/scheduling/scheduler.go", core.NoPlaceText),
	Entry(nil, "disruption/consolidation.go", core.NothingCheaperText),
	Entry(nil, "disruption/consolidation.go", core.MinValuesText),
	Entry(nil, "disruption/consolidation.go", core.SpotToSpotOffText),
	Entry(nil, "disruption/consolidation.go", core.TooFewSpotTypesText),
	Entry(nil, "disruption/consolidation.go", core.PoolPolicyText+"%q has consolidation"),
	Entry(nil, "disruption/emptiness.go", core.BufferText),
	Entry(nil, "disruption/types.go", core.NoInstanceTypesText),
)

var _ = DescribeTable("A pattern matches", func(pattern *regexp.Regexp, path, format string, args ...any) {
	Expect(strings.Contains(source(path), `"`+format)).To(BeTrue(), "%s lacks %s", path, format)
	Expect(pattern.MatchString(fmt.Errorf(format, args...).Error())).To(BeTrue())
},
	Entry("an unplaced pod", core.UnplacedPod, "provisioning/scheduling/scheduler.go", "%s/%s => %s ", "shop", "api-1", "error"),
	Entry("the count of the others", core.UnnamedPods, "provisioning/scheduling/scheduler.go", " and %d other(s)", 2),
	Entry("the count of new nodes", core.NewNodes, "disruption/consolidation.go", "Can't remove without creating %d candidates", 2),
	Entry("a booting node", core.BootingNode, "disruption/helpers.go", "would schedule against uninitialized %s", "nodeclaim/a, node/b"),
	Entry("a placeholder", core.PlaceholderHost, "provisioning/scheduling/nodeclaim.go", "hostname-placeholder-%04d", 7),
	Entry("a nomination", core.NominatedClaim, "provisioning/scheduling/events.go", "Pod should schedule on: %s", "nodeclaim/a, node/b"),
	Entry("a refused taint", core.MarkError, "disruption/queue.go", "marking disrupted, %w", errors.New("denied")),
	Entry("a refused replacement", core.CreateError, "disruption/queue.go", "launching replacement nodeclaim, %w", errors.New("denied")),
	Entry("awaited volumes", core.AwaitedVolumes, "node/termination/terminator/events/events.go", "Awaiting deletion of bound volumeattachments (%s)", "a, b"),
	Entry("a lack of capacity", core.CapacityError, "nodeclaim/lifecycle/events.go", "NodeClaim %s event: %s", "a", "error"),
)
