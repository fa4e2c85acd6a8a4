// Package options holds the extension's flags, which join core's on the provider's command line.
package options

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
)

// Options are the values of the flags.
type Options struct {
	MaxScaleDownParallelism           int
	HonorClusterAutoscalerAnnotations bool
	SteerFromDriftedNodes             bool
	BatchReplacements                 bool
	ParallelDrift                     bool
	AvoidableCost                     bool
	SurgeBeforeEvicting               bool
	RankAllNodes                      bool
	KeepRemovals                      time.Duration
	Mirror                            Mirror
}

// Mirror says how the condition is repeated on Nodes.
type Mirror struct {
	Conditions  bool
	Annotations bool
	Prefix      string
	Description bool
}

// Defaults returns the options when no flag is given.
func Defaults() Options {
	return Options{KeepRemovals: 7 * 24 * time.Hour, Mirror: Mirror{Conditions: true, Prefix: coreapis.Group, Description: true}}
}

type definition struct {
	name  string
	value flag.Value
	usage string
}

func (o *Options) definitions() []definition {
	return append(o.Mirror.definitions(), []definition{
		{
			"max-scale-down-parallelism", (*count)(&o.MaxScaleDownParallelism),
			"The most nodes that may be removed at once, across all NodePools. 0 means no cap.",
		},
		{
			"honor-cluster-autoscaler-annotations", (*word)(&o.HonorClusterAutoscalerAnnotations),
			`Treat cluster-autoscaler's safe-to-evict: "false" and scale-down-disabled as do-not-disrupt, and its daemonset-pod as skip-reschedule.`,
		},
		{"steer-from-drifted-nodes", (*word)(&o.SteerFromDriftedNodes), "Steer new pods off drifted nodes, so that a rollout moves each pod once."},
		{"batch-replacements", (*word)(&o.BatchReplacements), "Replace as many nodes with cheaper ones at once as the budgets and the cap allow."},
		{"parallel-drift", (*word)(&o.ParallelDrift), "Keep the drift budgets full while replacements boot."},
		{"avoidable-cost", (*word)(&o.AvoidableCost), "Work out what would be saved if each node's blockers were gone."},
		{"surge-before-evicting", (*word)(&o.SurgeBeforeEvicting), "Give the pods that ask for it a Ready successor before their node is drained."},
		{"rank-all-nodes", (*word)(&o.RankAllNodes), "Give pods deletion costs by the removal order, so that a Deployment that shrinks empties whole nodes."},
		keepRemovals(&o.KeepRemovals),
	}...)
}

func keepRemovals(value *time.Duration) definition {
	return definition{"keep-removals", (*duration)(value), "How long a NodeRemoval is kept after its last step. At most 5,000 finished ones are kept."}
}

func (m *Mirror) definitions() []definition {
	return []definition{
		{"node-conditions", (*word)(&m.Conditions), "Mirror the DisruptionBlocked condition onto Nodes."},
		{"annotate-unremovable-nodes", (*word)(&m.Annotations), "Mirror that condition as annotations on the Nodes that something keeps."},
		{"unremovable-annotation-prefix", (*domain)(&m.Prefix), "The prefix of those annotations."},
		{"unremovable-annotation-description", (*word)(&m.Description), "Include the condition's message in those annotations."},
	}
}

// variable names the flag's environment variable, as core does.
func (d definition) variable() string { return strings.ToUpper(strings.ReplaceAll(d.name, "-", "_")) }

// Flags implements core's Injectable. Core's own helpers would silently ignore a bad environment variable.
type Flags struct {
	options        Options
	environmentErr error
}

// AddFlags starts from the defaults each time, because core parses the command line more than once.
func (f *Flags) AddFlags(fs *coreoptions.FlagSet) {
	*f = Flags{options: Defaults()}
	f.environmentErr = define(fs.FlagSet, f.options.definitions())
}

// define adds the flags, and gives them their values from the environment.
func define(fs *flag.FlagSet, definitions []definition) (environmentErr error) {
	for _, d := range definitions {
		fs.Var(d.value, d.name, fmt.Sprintf("%s (env %s)", d.usage, d.variable()))
		if value := os.Getenv(d.variable()); value != "" {
			if err := d.value.Set(value); err != nil {
				environmentErr = errors.Join(environmentErr, fmt.Errorf("invalid value %q for %s: %w", value, d.variable(), err))
			}
		}
	}
	return environmentErr
}

// Parse reads the command line, which overrides the environment.
func (f *Flags) Parse(fs *coreoptions.FlagSet, args ...string) error {
	if err := fs.Parse(args); err != nil {
		return fmt.Errorf("parsing flags, %w", err)
	}
	// "--flag false" would switch the flag on, and silently end the flags there.
	if parsed := args[:len(args)-fs.NArg()]; fs.NArg() > 0 && len(parsed) > 0 {
		name := strings.TrimLeft(parsed[len(parsed)-1], "-")
		if slices.ContainsFunc(f.options.definitions(), func(d definition) bool { return d.name == name }) {
			return fmt.Errorf("unexpected argument %q; write --%s=%s", fs.Arg(0), name, fs.Arg(0))
		}
	}
	return f.environmentErr
}

type contextKey struct{}

// ToContext stores a copy, which a later parse leaves alone.
func (f *Flags) ToContext(ctx context.Context) context.Context {
	return context.WithValue(ctx, contextKey{}, f.options)
}

// FromContext returns the parsed options, or the defaults where no flags were parsed.
func FromContext(ctx context.Context) Options {
	if o, ok := ctx.Value(contextKey{}).(Options); ok {
		return o
	}
	return Defaults()
}
