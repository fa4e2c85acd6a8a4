package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
)

const guestPrefix = "guest-"

// Guest is another project's controller, which runs beside Karpenter and ends with the cluster.
type Guest struct {
	Name, Path string
	// Configure returns the arguments and the variables with which the guest listens on the host's two ports, and
	// nowhere else. It is called again if a stranger takes one of them.
	Configure func(host string, healthPort, webhookPort int) (args, env []string, err error)
}

// StartGuest starts the guest as the administrator, and waits until it answers that it is ready.
func (c *Cluster) StartGuest(ctx context.Context, g Guest) error {
	r := role(guestPrefix + g.Name)
	if err := c.checkStartable(r); err != nil {
		return err
	}
	return withPorts(2, func(ports []int) error {
		args, env, err := g.Configure(loopback, ports[0], ports[1])
		if err != nil {
			return err
		}
		return c.serve(ctx, server{role: r, path: g.Path, args: args, env: append(env, "KUBECONFIG="+c.Kubeconfig()), health: address(ports[0])})
	})
}

// GuestLog returns the path of a guest's log, which grows across restarts.
func (c *Cluster) GuestLog(name string) string { return c.dir.own(role(guestPrefix + name)).log }

// KillGuests ends all guests, and waits until they are gone.
func (c *Cluster) KillGuests() error { return c.dir.killGuests() }

func (f folder) killGuests() error {
	pidFiles, err := fs.Glob(os.DirFS(string(f)), guestPrefix+"*.pid")
	for _, name := range pidFiles {
		err = errors.Join(err, f.own(role(strings.TrimSuffix(name, ".pid"))).kill())
	}
	return err
}
