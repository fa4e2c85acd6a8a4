package cli

import (
	"bytes"
	"context"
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

// WatchFlag adds --watch.
func WatchFlag(flags *pflag.FlagSet, watch *bool) {
	flags.BoolVarP(watch, "watch", "w", false, "Print the answer again whenever it changes, until Ctrl-C")
}

// Last is a result that can end a watch.
type Last interface {
	// Gone names the object that the question was about once that is gone, and is "" until then.
	Gone() string
}

// Growing is a result whose text, in a watch, needs to show only what is new.
type Growing interface {
	// After returns the part of the result that an earlier one of its type did not have, or nil if there is none.
	After(earlier print.Result) print.Result
}

// Show is Watch for a question about a snapshot of the cluster.
func (a *App) Show(ctx context.Context, kube cluster.Client, watch bool, ask func(*cluster.Snapshot) (print.Result, error)) error {
	return a.Watch(ctx, watch, func() (print.Result, error) {
		s, err := kube.Snapshot(ctx, cluster.AsFound)
		if err != nil {
			return nil, err
		}
		return ask(s)
	})
}

// Watch prints the answer to a question, once or whenever it changes. A watch outlasts a read that fails, and ends
// without an error on Ctrl-C or once the object that it asks about is gone.
func (a *App) Watch(ctx context.Context, watch bool, ask func() (print.Result, error)) error {
	w := watcher{App: a}
	for {
		start := a.Clock.Now()
		r, err := ask()
		switch {
		case err != nil && w.shown == nil:
			return err
		case !watch:
			return a.Format.Print(a.Out, r)
		case ctx.Err() != nil:
			return nil
		case err != nil && exit.WithAdvice(err).Code == exit.NotFound:
			a.sayGone(err.Error())
			return nil
		case err != nil:
			_, _ = fmt.Fprintf(a.ErrOut, "Warning: %s; trying again.\n", words.Printable(exit.WithAdvice(err).Message))
		default:
			if err := w.printIfChanged(r); err != nil {
				return err
			}
			if last, ok := r.(Last); ok && last.Gone() != "" {
				a.sayGone(last.Gone())
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-a.Clock.After(max(watchPause, watchSlowdown*a.Clock.Since(start))):
		}
	}
}

func (a *App) sayGone(what string) {
	_, _ = fmt.Fprintf(a.ErrOut, "Gone: %s.\n", words.Printable(what))
}

// watcher remembers the last answer of a watch.
type watcher struct {
	*App
	shown     print.Result
	shownJSON []byte
}

// printIfChanged compares the JSON, which unlike the text has no ages.
func (w *watcher) printIfChanged(r print.Result) error {
	latest, err := print.JSON.Render(r)
	if err != nil || bytes.Equal(latest, w.shownJSON) {
		return err
	}
	earlier := w.shown
	w.shown, w.shownJSON = r, latest
	switch w.Format {
	case print.Text:
		if growing, ok := r.(Growing); ok && earlier != nil {
			if r = growing.After(earlier); r == nil {
				return nil
			}
		}
		_, _ = fmt.Fprintf(w.Out, "--- %s\n", words.Time(w.Clock.Now()))
	case print.YAML:
		_, _ = fmt.Fprintln(w.Out, "---")
	}
	return w.Format.Print(w.Out, r)
}
