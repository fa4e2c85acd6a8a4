// Tool prints the path of each program that it is asked for, helm or promtool, and installs it first if need be.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

var installers = map[string]func(context.Context, io.Writer) (string, error){"helm": tools.EnsureHelm, "promtool": tools.EnsurePromtool}

func main() {
	log.SetFlags(0)
	for _, name := range os.Args[1:] {
		ensure, known := installers[name]
		if !known {
			log.Fatalf("error: no tool is named %q", name)
		}
		path, err := ensure(context.Background(), os.Stderr)
		if err != nil {
			log.Fatal("error: ", err)
		}
		fmt.Println(path)
	}
}
