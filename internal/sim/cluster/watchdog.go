package cluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// The watchdog is a second copy of the running program. It waits on a pipe that the kernel closes however the
// first copy ends, and then takes the cluster down. A parent-death signal would not do: kwokctl is the parent
// of the control plane, and exits at once.

const watchdogVariable = "SCALEDOWN_SIM_WATCHDOG"

// Taking over in init spares every program and test binary that starts a cluster a hook in its main.
func init() {
	id := os.Getenv(watchdogVariable)
	if id == "" || filepath.Base(os.Args[0]) != string(watchdog) {
		return
	}
	if released, _ := io.ReadAll(os.Stdin); len(released) == 0 {
		dir := filepath.Dir(os.Args[0])
		c := &Cluster{name: filepath.Base(dir), dir: folder(dir), record: record{ID: id}}
		if err := c.Down(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	os.Exit(0)
}

// A guard is this process's end of the watchdog's pipe.
type guard struct{ pipe io.WriteCloser }

func (c *Cluster) startWatchdog() (guard, error) {
	self, err := os.Executable()
	if err != nil {
		return guard{}, err
	}
	cmd := exec.Command(self)
	cmd.Env = c.environ(watchdogVariable + "=" + c.ID)
	// cmd holds the pipe open until the watchdog exits, even if the guard is dropped.
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return guard{}, err
	}
	_, err = c.dir.own(watchdog).start(cmd)
	return guard{pipe}, err
}

// release lets the cluster outlive this process.
func (g guard) release() error {
	if _, err := io.WriteString(g.pipe, "detach"); err != nil {
		return fmt.Errorf("detaching: %w", err)
	}
	return g.pipe.Close()
}
