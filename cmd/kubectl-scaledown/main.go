// Command kubectl-scaledown is the kubectl plugin of the scale-down extension.
package main

import (
	"os"

	"github.com/karpenter-scaledown/scaledown/internal/plugin"
)

func main() {
	os.Exit(plugin.Main(os.Args))
}
