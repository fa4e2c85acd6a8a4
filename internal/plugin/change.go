package plugin

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"
)

// changeFlags are those of every command that has nodes taken away.
type changeFlags struct {
	yes, dryRun, wait, ignoreNotFound bool
	timeout, probeTimeout             time.Duration
}

// register takes the noun for what the command begins, such as "removal".
func (f *changeFlags) register(flags *pflag.FlagSet, noun string) {
	flags.BoolVarP(&f.yes, "yes", "y", false, "Do not ask for confirmation")
	flags.BoolVar(&f.dryRun, "dry-run", false, "Show what would happen, and write nothing")
	flags.BoolVar(&f.wait, "wait", false, "Return only when the nodes are gone")
	flags.DurationVar(&f.timeout, "timeout", 0, "Give up --wait after this long; the "+noun+" goes on (default: never)")
	flags.DurationVar(&f.probeTimeout, "probe-timeout", 15*time.Second, "How long the extension has to show that it is running")
}

// registerForNames adds what only a command that takes the names of nodes has.
func (f *changeFlags) registerForNames(flags *pflag.FlagSet) {
	flags.BoolVar(&f.ignoreNotFound, "ignore-not-found", false, "Take a node that does not exist as already gone")
}

func (f *changeFlags) check() error {
	if f.timeout < 0 || f.timeout > 0 && !f.wait {
		return fmt.Errorf("--timeout is %s, but must be positive and go with --wait", f.timeout)
	}
	return checkPositive("probe-timeout", f.probeTimeout)
}

func checkPositive(flag string, value time.Duration) error {
	if value <= 0 {
		return fmt.Errorf("--%s is %s, but must be more than 0s", flag, value)
	}
	return nil
}

// confirm asks on standard error, so that standard output holds only the result.
func (a *app) confirm(ctx context.Context, preview result, question string) error {
	if in, ok := a.In.(*os.File); !ok || !term.IsTerminal(int(in.Fd())) {
		return refuse("there is no terminal to confirm on; add --yes, or --dry-run to see what would happen")
	}
	if err := formatText.print(a.ErrOut, preview); err != nil {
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
			return refuse("not confirmed; nothing was changed")
		}
		return nil
	}
}
