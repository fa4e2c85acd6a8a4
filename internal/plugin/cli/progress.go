package cli

import (
	"fmt"
	"time"
)

const slow = 3 * time.Second

// SayIfSlow explains a wait on standard error, unless done is called soon. So a prompt refusal stays one line.
func (a *App) SayIfSlow(format string, args ...any) (done func()) {
	said := make(chan struct{})
	timer := time.AfterFunc(slow, func() {
		defer close(said)
		_, _ = fmt.Fprintf(a.ErrOut, format+"\n", args...)
	})
	return func() {
		if !timer.Stop() {
			<-said
		}
	}
}
