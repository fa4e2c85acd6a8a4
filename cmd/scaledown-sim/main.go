// Command scaledown-sim runs local clusters with simulated nodes, and plays scenarios on them.
package main

import (
	"os"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr))
}
