package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// withSignals turns the signals that would end the process into a cancellation, so that clusters get stopped. They
// stay caught until stop is called: a second Ctrl-C must not cut the clean-up short.
func withSignals(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Catching SIGPIPE makes a write to a closed stdout fail instead. It cancels nothing, as sockets raise it too.
	pipe := make(chan os.Signal, 1)
	signal.Notify(pipe, syscall.SIGPIPE)
	return ctx, func() {
		signal.Stop(pipe)
		cancel()
	}
}

// cancelingWriter stops the command once nobody reads its output.
type cancelingWriter struct {
	out    io.Writer
	cancel context.CancelCauseFunc
}

func (w cancelingWriter) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	if err != nil {
		w.cancel(fmt.Errorf("writing output, %w", err))
	}
	return n, err
}
