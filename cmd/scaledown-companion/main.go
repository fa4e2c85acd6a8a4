// The companion gives as much of karpenter-scaledown as can work beside an unmodified Karpenter.
package main

import (
	"fmt"
	"os"

	controllerruntime "sigs.k8s.io/controller-runtime"

	"github.com/karpenter-scaledown/scaledown/internal/companion"
)

func main() {
	if err := companion.Run(controllerruntime.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "scaledown-companion:", err)
		os.Exit(1)
	}
}
