package integration

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"slices"
	"strings"

	"github.com/awslabs/operatorpkg/controller"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/events"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/state/prediction"

	"github.com/karpenter-scaledown/scaledown/internal/controllers/wiring"
	"github.com/karpenter-scaledown/scaledown/pkg/controllers"
)

type controllerList = []controller.Controller

func exportedBy(importPath string) []string {
	GinkgoHelper()
	files, err := exec.CommandContext(ctx, "go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, importPath).Output()
	Expect(err).NotTo(HaveOccurred())
	var names []string
	for path := range strings.Lines(strings.TrimSpace(string(files))) {
		file := lo.Must(parser.ParseFile(token.NewFileSet(), strings.TrimSpace(path), nil, 0))
		names = append(names, lo.Keys(file.Scope.Objects)...)
	}
	return lo.Filter(names, func(name string, _ int) bool { return ast.IsExported(name) })
}

var _ = Describe("Start-up", func() {
	wire := func(change func(controllerList) controllerList) (controllerList, error) {
		m := newManager()
		return wiring.Controllers(ctx, wiring.Host{
			Clock: clock, Client: kube, Live: kube, Recorder: recorder, CloudProvider: cloudProvider, Cluster: coreState,
			Core: func(c client.Client, r events.Recorder) controllerList {
				return change(core.NewControllers(ctx, m, clock, c, r, cloudProvider, cloudProvider, coreState,
					nodeoverlay.NewInstanceTypeStore(), prediction.NewStore()))
			},
		})
	}

	It("offers all that core's package offers, with the same types", func() {
		Expect(exportedBy("github.com/karpenter-scaledown/scaledown/pkg/controllers")).
			To(ConsistOf(exportedBy("sigs.k8s.io/karpenter/pkg/controllers")))
		Expect(controllers.NewControllers).To(BeAssignableToTypeOf(core.NewControllers))
		Expect(controllers.WithRegistrationHook).To(BeAssignableToTypeOf(core.WithRegistrationHook))
		Expect(controllers.WithoutVPAPrediction).To(BeAssignableToTypeOf(core.WithoutVPAPrediction))
	})

	named := func(name string) func(controller.Controller) bool {
		return func(c controller.Controller) bool {
			withName, ok := c.(interface{ Name() string })
			return ok && withName.Name() == name
		}
	}

	It("adds no static scale-down while the feature gate is off", func() {
		coreoptions.FromContext(ctx).FeatureGates.StaticCapacity = false
		Expect(wire(slices.Clone)).NotTo(ContainElement(Satisfy(named("static.deprovisioning"))))
	})

	DescribeTable("stops where core's controllers are not the expected ones",
		func(name, goType string) {
			Expect(wire(func(all controllerList) controllerList { return slices.DeleteFunc(all, named(name)) })).Error().
				To(MatchError("karpenter-scaledown does not support this version of sigs.k8s.io/karpenter: it has 0 controllers of type " +
					goType + ", not 1; build with the version in karpenter-scaledown's go.mod"))
			Expect(wire(func(all controllerList) controllerList { return append(all, all[slices.IndexFunc(all, named(name))]) })).Error().
				To(MatchError(ContainSubstring("it has 2 controllers of type " + goType)))
		},
		Entry(nil, "static.deprovisioning", "*static.Controller"),
	)
})
