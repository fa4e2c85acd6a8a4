package plugin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/karpenter-scaledown/scaledown/internal/words"
)

const (
	watchPause = 2 * time.Second
	// watchSlowdown keeps a watch on a large cluster from listing its pods all the time.
	watchSlowdown = 10
)

func watchFlag(flags *pflag.FlagSet, watch *bool) {
	flags.BoolVarP(watch, "watch", "w", false, "Print the answer again whenever it changes, until Ctrl-C")
}

// show prints the answer to a question about the cluster, once or whenever it changes. A watch outlasts a read that
// fails, and ends without an error on Ctrl-C or once the object that it asks about is gone.
func (a *app) show(ctx context.Context, kube cluster, watch bool, ask func(*snapshot) (result, error)) error {
	var shown []byte
	for {
		start := time.Now()
		var r result
		s, err := kube.snapshot(ctx, asFound)
		if err == nil {
			r, err = ask(s)
		}
		f, _ := errors.AsType[failure](err)
		switch {
		case err != nil && shown == nil:
			return err
		case !watch:
			return a.format.print(a.Out, r)
		case ctx.Err() != nil:
			return nil
		case f.code == exitNotFound:
			_, _ = fmt.Fprintf(a.ErrOut, "Gone: %s.\n", words.Printable(f.message))
			return nil
		case err != nil:
			_, _ = fmt.Fprintf(a.ErrOut, "Warning: %s; trying again.\n", words.Printable(withAdvice(err).message))
		default:
			if shown, err = a.printIfChanged(r, shown, s.now); err != nil {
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
func (a *app) printIfChanged(r result, shown []byte, now time.Time) ([]byte, error) {
	latest, err := formatJSON.render(r)
	if err != nil || bytes.Equal(latest, shown) {
		return shown, err
	}
	switch a.format {
	case formatText:
		_, _ = fmt.Fprintf(a.Out, "--- %s\n", words.Time(now))
	case formatYAML:
		_, _ = fmt.Fprintln(a.Out, "---")
	}
	return latest, a.format.print(a.Out, r)
}
