package integration

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/methods"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/pkg/controllers"
)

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
	It("offers all that core's package offers, with the same types", func() {
		Expect(exportedBy("github.com/karpenter-scaledown/scaledown/pkg/controllers")).
			To(ConsistOf(exportedBy("sigs.k8s.io/karpenter/pkg/controllers")))
		Expect(controllers.NewControllers).To(BeAssignableToTypeOf(core.NewControllers))
		Expect(controllers.WithRegistrationHook).To(BeAssignableToTypeOf(core.WithRegistrationHook))
	})

	It("adds no static scale-down while the feature gate is off", func() {
		coreoptions.FromContext(ctx).FeatureGates.StaticCapacity = false
		Expect(wire(options.Defaults(), kube, slices.Clone)).NotTo(ContainElement(Satisfy(named("static.deprovisioning"))))
	})

	DescribeTable("stops where core's controllers are not the expected ones",
		func(name, goType string) {
			Expect(wire(options.Defaults(), kube, func(all controllerList) controllerList { return slices.DeleteFunc(all, named(name)) })).Error().
				To(MatchError("karpenter-scaledown does not support this version of sigs.k8s.io/karpenter: it has 0 controllers of type " +
					goType + ", not 1; build with one of " + strings.Join(adapter.Tested(), ", ")))
			Expect(wire(options.Defaults(), kube, func(all controllerList) controllerList { return append(all, all[slices.IndexFunc(all, named(name))]) })).Error().
				To(MatchError(ContainSubstring("it has 2 controllers of type " + goType)))
		},
		Entry(nil, "static.deprovisioning", "*static.Controller"),
		Entry(nil, "disruption", "*disruption.Controller"),
		Entry(nil, "disruption.queue", "*disruption.Queue"),
		Entry(nil, "provisioner", "*provisioning.Provisioner"),
		Entry(nil, "provisioner.trigger.pod", "*provisioning.PodController"),
		Entry(nil, "eviction-queue", "*terminator.Queue"),
		Entry(nil, "nodeclaim.podevents", "*podevents.Controller"),
		Entry(nil, "nodeclaim.disruption", "*disruption.Controller"),
	)

	It("stops at a disruption method that it does not know", func() {
		type novel struct{ coredisruption.Method }
		Expect(methods.NewSet(methods.Parts{Parts: adapter.Parts{Clock: clock}}).Wrap(ctx, []coredisruption.Method{novel{}})).Error().To(MatchError(ContainSubstring("unknown type integration.novel")))
	})
})
