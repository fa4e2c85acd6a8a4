package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/karpenter-scaledown/scaledown/internal/sim/web"
)

// Replica is one of several controllers that elect a leader. Use them on a cluster that has no controller of its own.
type Replica struct {
	// home is a folder and a watchdog without a control plane, so that a replica ends with its owner as a cluster does.
	home *Cluster
	args []string
}

// NewReplica prepares a replica, which must be ended with Down. args override the default arguments.
func (c *Cluster) NewReplica(ctx context.Context, name string, args ...string) (*Replica, error) {
	home := &Cluster{name: c.name + "-" + name, record: c.record}
	var err error
	if home.dir, err = folderOf(home.name); err != nil {
		return nil, err
	}
	if _, err := home.claim(ctx); err != nil {
		return nil, fmt.Errorf("preparing replica %q: %w", home.name, err)
	}
	if err = os.MkdirAll(filepath.Dir(home.Kubeconfig()), 0o700); err == nil {
		err = os.Symlink(c.Kubeconfig(), home.Kubeconfig())
	}
	if err != nil {
		return nil, errors.Join(err, home.Down(ctx))
	}
	election := []string{"--disable-leader-election=false", "--leader-election-namespace=kube-system"}
	return &Replica{home: home, args: append(election, args...)}, nil
}

// Name tells the replica from the others.
func (r *Replica) Name() string { return r.home.name }

// Log returns the path of the replica's log, which grows across restarts.
func (r *Replica) Log() string { return r.home.ControllerLog() }

// Start waits until the replica is ready, whether or not it leads.
func (r *Replica) Start(ctx context.Context) error { return r.home.StartController(ctx, r.args...) }

// Running reports whether the process exists. A leader exits when it cannot renew its lease.
func (r *Replica) Running() bool { return r.home.dir.own(controller).running() }

// Kill ends the replica as a crash would, and waits until it is gone.
func (r *Replica) Kill() error { return r.home.KillController() }

// Stop ends the replica as a rolling update would, and waits until it is gone.
func (r *Replica) Stop() error { return r.home.dir.own(controller).stop(syscall.SIGTERM, patience) }

// Down ends the replica and removes its state.
func (r *Replica) Down(ctx context.Context) error { return r.home.Down(ctx) }

var leading = regexp.MustCompile(`(?m)^leader_election_master_status\{.*\} 1$`)

// Leading reports whether the replica answers that it leads. The lease would not tell: it names its holder at random.
func (r *Replica) Leading(ctx context.Context) bool {
	// The port of one that has ended may be another process's by now.
	if !r.Running() {
		return false
	}
	var metrics bytes.Buffer
	return web.Get(ctx, r.home.MetricsURL(), nil, &metrics) == nil && leading.Match(metrics.Bytes())
}
