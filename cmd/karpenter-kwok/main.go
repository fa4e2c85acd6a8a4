// Command karpenter-kwok is Karpenter with the extension, on core's KWOK cloud provider.
package main

import (
	"fmt"
	"os"

	"github.com/karpenter-scaledown/scaledown/internal/provider"
)

func main() {
	if err := provider.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "karpenter-kwok:", err)
		os.Exit(1)
	}
}
