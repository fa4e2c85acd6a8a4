package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

const (
	watchPause = 2 * time.Second
	// watchSlowdown keeps a watch on a large cluster from listing its pods all the time.
	watchSlowdown = 10
)

func WatchFlag(flags *pflag.FlagSet, watch *bool) {
	flags.BoolVarP(watch, "watch", "w", false, "Print the answer again whenever it changes, until Ctrl-C")
}

// Show prints the answer to a question about the cluster, once or whenever it changes. A watch outlasts a read that
// fails, and ends without an error on Ctrl-C or once the object that it asks about is gone.
func (a *App) Show(ctx context.Context, kube cluster.Client, watch bool, ask func(*cluster.Snapshot) (print.Result, error)) error {
	var shown []byte
	for {
		start := time.Now()
		var r print.Result
		s, err := kube.Snapshot(ctx, cluster.AsFound)
		if err == nil {
			r, err = ask(s)
		}
		f, _ := errors.AsType[exit.Failure](err)
		switch {
		case err != nil && shown == nil:
			return err
		case !watch:
			return a.Format.Print(a.Out, r)
		case ctx.Err() != nil:
			return nil
		case f.Code == exit.NotFound:
			_, _ = fmt.Fprintf(a.ErrOut, "Gone: %s.\n", words.Printable(f.Message))
			return nil
		case err != nil:
			_, _ = fmt.Fprintf(a.ErrOut, "Warning: %s; trying again.\n", words.Printable(exit.WithAdvice(err).Message))
		default:
			if shown, err = a.printIfChanged(r, shown, s.Now); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(watchPause, watchSlowdown*time.Since(start))):
		}
	}
}

// printIfChanged compares the JSON, which unlike the text has no ages.
func (a *App) printIfChanged(r print.Result, shown []byte, now time.Time) ([]byte, error) {
	latest, err := print.JSON.Render(r)
	if err != nil || bytes.Equal(latest, shown) {
		return shown, err
	}
	switch a.Format {
	case print.Text:
		_, _ = fmt.Fprintf(a.Out, "--- %s\n", words.Time(now))
	case print.YAML:
		_, _ = fmt.Fprintln(a.Out, "---")
	}
	return latest, a.Format.Print(a.Out, r)
}
