package provider

import (
	"fmt"
	"net"
	"net/netip"
	"strings"

	"k8s.io/client-go/rest"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const bindAddressVariable = "BIND_ADDRESS"

// listenOnly confines the metrics and health endpoints to one address. Core takes only ports and binds every
// interface, which suits a pod but not a workstation.
func listenOnly(address string) error {
	if address == "" {
		return nil
	}
	if _, err := netip.ParseAddr(address); err != nil {
		return fmt.Errorf("%s is %q, but must be an IP address such as 127.0.0.1", bindAddressVariable, address)
	}
	confine := func(port string) string { return net.JoinHostPort(address, strings.TrimPrefix(port, ":")) }
	controllerruntime.NewManager = func(config *rest.Config, options manager.Options) (manager.Manager, error) {
		options.Metrics.BindAddress = confine(options.Metrics.BindAddress)
		options.HealthProbeBindAddress = confine(options.HealthProbeBindAddress)
		return manager.New(config, options)
	}
	return nil
}
