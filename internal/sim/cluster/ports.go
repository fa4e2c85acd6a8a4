package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	loopback = "127.0.0.1"
	// The range lies below the ports that kernels hand to outgoing connections.
	firstPort, portCount = 20000, 12000
)

// A reservation keeps TCP ports from other clusters until their servers listen. It holds the UDP ports of the
// same numbers, which every process can see, no server minds, and a crash releases.
type reservation struct {
	ports []int
	holds []net.PacketConn
}

func reservePorts(count int) (*reservation, error) {
	r := &reservation{}
	var err error
	for range 1000 {
		if err = r.add(firstPort + rand.IntN(portCount)); len(r.ports) == count {
			return r, nil
		}
	}
	r.release()
	return nil, fmt.Errorf("finding %d free ports on %s: %w", count, loopback, err)
}

func (r *reservation) add(port int) error {
	hold, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return err
	}
	probe, err := net.Listen("tcp", address(port))
	if err != nil {
		return errors.Join(err, hold.Close())
	}
	r.ports, r.holds = append(r.ports, port), append(r.holds, hold)
	return probe.Close()
}

func (r *reservation) release() {
	for _, hold := range r.holds {
		_ = hold.Close()
	}
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// awaitFreePort is for a server that must come back on its port. A killed process counts as ended once its memory is
// taken away, and the kernel closes its sockets only after that.
func awaitFreePort(ctx context.Context, port int) error {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		probe, err := net.Listen("tcp", address(port))
		return err == nil && probe.Close() == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s to be free: %w", address(port), err)
	}
	return nil
}

// withPorts calls start with free ports, and again with others if a stranger takes one first.
func withPorts(count int, start func(ports []int) error) error {
	for attempt := 1; ; attempt++ {
		r, err := reservePorts(count)
		if err != nil {
			return err
		}
		err = start(r.ports)
		r.release()
		if !errors.Is(err, errPortTaken) || attempt == 3 {
			return err
		}
	}
}
