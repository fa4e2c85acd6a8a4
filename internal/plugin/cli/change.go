package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// ChangeFlags are those of every command that has nodes taken away.
type ChangeFlags struct {
	Yes, DryRun, Wait, IgnoreNotFound bool
	Timeout, ProbeTimeout             time.Duration
}

// Register adds the flags. The noun is what the command begins, such as "removal".
func (f *ChangeFlags) Register(flags *pflag.FlagSet, noun string) {
	flags.BoolVarP(&f.Yes, "yes", "y", false, "Do not ask for confirmation")
	flags.BoolVar(&f.DryRun, "dry-run", false, "Show what would happen, and write nothing")
	flags.BoolVar(&f.Wait, "wait", false, "Return only when the nodes are gone")
	flags.DurationVar(&f.Timeout, "timeout", 0, "Give up --wait after this long; the "+noun+" goes on (default: never)")
	flags.DurationVar(&f.ProbeTimeout, "probe-timeout", 15*time.Second, "How long to wait for the extension to renew its Lease, which shows that it runs")
}

// RegisterForNames adds what only a command that takes the names of nodes has.
func (f *ChangeFlags) RegisterForNames(flags *pflag.FlagSet) {
	flags.BoolVar(&f.IgnoreNotFound, "ignore-not-found", false, "Take a node that does not exist as already gone")
}

// Check rejects a value that makes no sense.
func (f *ChangeFlags) Check() error {
	if f.Timeout < 0 || f.Timeout > 0 && !f.Wait {
		return fmt.Errorf("--timeout is %s, but must be positive and go with --wait", f.Timeout)
	}
	return CheckPositive("probe-timeout", f.ProbeTimeout)
}

// CheckPositive rejects a duration of 0 or less.
func CheckPositive(flag string, value time.Duration) error {
	if value <= 0 {
		return fmt.Errorf("--%s is %s, but must be more than 0s", flag, value)
	}
	return nil
}

// Confirm asks on standard error, so that standard output holds only the result.
func (a *App) Confirm(ctx context.Context, preview print.Result, question string) error {
	if in, ok := a.In.(*os.File); !ok || !term.IsTerminal(int(in.Fd())) {
		return exit.Refuse("there is no terminal to confirm on; add --yes, or --dry-run to see what would happen")
	}
	if err := print.Text.Print(a.ErrOut, preview); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(a.ErrOut, "%s [y/N] ", question)
	// A read from a terminal cannot be cancelled.
	reply := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.In).ReadString('\n')
		reply <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case word := <-reply:
		if word != "y" && word != "yes" {
			return exit.Refuse("not confirmed; nothing was changed")
		}
		return nil
	}
}
