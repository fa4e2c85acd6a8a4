package options_test

import (
	"context"
	"flag"
	"io"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/options"
)

func parseWith(flags *options.Flags, args ...string) (context.Context, error) {
	fs := &coreoptions.FlagSet{FlagSet: flag.NewFlagSet("karpenter", flag.ContinueOnError)}
	fs.SetOutput(io.Discard)
	flags.AddFlags(fs)
	err := flags.Parse(fs, args...)
	return flags.ToContext(context.Background()), err
}

func parse(args ...string) (options.Options, error) {
	ctx, err := parseWith(&options.Flags{}, args...)
	if err != nil {
		return options.Options{}, err
	}
	return options.FromContext(ctx), nil
}

var _ = Describe("The flags", func() {
	const honor, honorVariable = "--honor-cluster-autoscaler-annotations", "HONOR_CLUSTER_AUTOSCALER_ANNOTATIONS"

	It("come from the environment unless the command line says otherwise", func() {
		Expect(parse()).To(HaveField("HonorClusterAutoscalerAnnotations", false))
		Expect(parse(honor)).To(HaveField("HonorClusterAutoscalerAnnotations", true))
		GinkgoT().Setenv(honorVariable, " True")
		Expect(parse()).To(HaveField("HonorClusterAutoscalerAnnotations", true))
		Expect(parse(honor + "=false")).To(HaveField("HonorClusterAutoscalerAnnotations", false))
	})

	It("refuse a bad value by name", func() {
		Expect(parse(honor + "=yes")).Error().To(MatchError(And(ContainSubstring(honor[1:]), ContainSubstring(`"yes"`))))
		Expect(parse(honor, "false")).Error().To(MatchError(`unexpected argument "false"; write ` + honor + "=false"))
		GinkgoT().Setenv(honorVariable, "yes")
		Expect(parse()).Error().To(MatchError(`invalid value "yes" for ` + honorVariable + ": must be true or false"))
	})

	It("take a cap that is a whole number and not negative", func() {
		Expect(parse("--max-scale-down-parallelism", "5")).To(HaveField("MaxScaleDownParallelism", 5))
		Expect(parse("--max-scale-down-parallelism=-1")).Error().To(MatchError(ContainSubstring(`invalid value "-1" for flag -max-scale-down-parallelism`)))
		GinkgoT().Setenv("MAX_SCALE_DOWN_PARALLELISM", "10%")
		Expect(parse()).Error().To(MatchError(HavePrefix(`invalid value "10%" for MAX_SCALE_DOWN_PARALLELISM`)))
	})

	It("keep records for a week, or for any duration that is not negative", func() {
		Expect(parse()).To(HaveField("KeepRemovals", 168*time.Hour))
		Expect(parse("--keep-removals= 90m")).To(HaveField("KeepRemovals", 90*time.Minute))
		for _, bad := range []string{"7d", "-1h", "168"} {
			Expect(parse("--keep-removals=" + bad)).Error().To(MatchError(ContainSubstring("%q for flag -keep-removals", bad)))
		}
	})

	It("mirror the condition but no annotations by default, and take only a domain as their prefix", func() {
		Expect(parse()).To(HaveField("Mirror", options.Mirror{Conditions: true, Prefix: "karpenter.sh", Description: true}))
		Expect(parse("--node-conditions=false", "--annotate-unremovable-nodes", "--unremovable-annotation-prefix=example.com/", "--unremovable-annotation-description=false")).
			To(HaveField("Mirror", options.Mirror{Annotations: true, Prefix: "example.com"}))
		Expect(parse("--unremovable-annotation-prefix=a b")).Error().To(MatchError(ContainSubstring(`"a b" for flag -unremovable-annotation-prefix`)))
	})

	It("stay as they were for those who hold them, when core parses again", func() {
		flags := &options.Flags{}
		first, err := parseWith(flags, honor)
		Expect(err).NotTo(HaveOccurred())
		Expect(parseWith(flags)).Error().NotTo(HaveOccurred())
		Expect(options.FromContext(first).HonorClusterAutoscalerAnnotations).To(BeTrue())
	})
})
