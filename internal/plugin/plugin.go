// Package plugin is "kubectl scaledown". Each command reads a snapshot of the cluster, hands it to the pure packages
// that the controller decides with, and prints a typed result as text, JSON or YAML.
package plugin

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/version"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// completerName is the program that kubectl asks for this plugin's completions.
const completerName = "kubectl_complete-scaledown"

// Main runs the program and returns its exit code.
func Main(argv []string) int {
	// The client libraries log what they also return.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	args := argv[1:]
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == completerName {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return Run(ctx, args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	a := &app{IOStreams: streams, connection: genericclioptions.NewConfigFlags(false)}
	root := a.command()
	// Cobra takes nil to mean the arguments of the process.
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if !a.started {
		err = fail(exitUsage, "%v; see %s --help", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
	} else if ctx.Err() != nil && withAdvice(err).code != exitInterrupted {
		err = fail(exitInterrupted, "interrupted; the command is safe to repeat")
	}
	f := withAdvice(err)
	_, _ = fmt.Fprintln(streams.ErrOut, "error:", words.Printable(f.message))
	return f.code
}

// app holds what all commands share.
type app struct {
	genericiooptions.IOStreams
	connection *genericclioptions.ConfigFlags
	format     format
	chunkSize  uint32
	// started means that the command line has been accepted, so that an error is no longer one of usage.
	started bool
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:         "kubectl-scaledown",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl scaledown"},
		Short:       "Explain, preview and direct Karpenter's scale-down",
		Long: `Explain, preview and direct Karpenter's scale-down. A node is named by its Node or its NodeClaim.

Exit codes: 0 done, 1 failed, 2 bad command line, 3 refused, 4 not found, 5 timed out, 130 interrupted.`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	// A node's pods are in every namespace.
	a.connection.Namespace = nil
	flags := root.PersistentFlags()
	a.connection.AddFlags(flags)
	flags.VarP(&a.format, "output", "o", "Print json or yaml instead of text")
	flags.Uint32Var(&a.chunkSize, "chunk-size", 500, "Read lists in pages of this many objects; 0 reads each in one piece")
	lo.Must0(root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)}, cobra.ShellCompDirectiveNoFileComp)))
	root.AddCommand(
		a.statusCommand(), a.whyCommand(), a.costCommand(), a.planCommand(), a.scaleCommand(), a.removeCommand(), a.replaceCommand(),
		a.traceCommand(), a.cleanupCommand(),
	)
	return root
}

// connected makes the body of a command out of a function that needs the cluster.
func (a *app) connected(run func(ctx context.Context, kube cluster, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		kube, err := a.connect()
		if err != nil {
			return err
		}
		return run(cmd.Context(), kube, args)
	}
}
