// Package kwok holds the files that the local cluster is made from, so that a binary needs no checkout.
package kwok

import _ "embed"

var (
	// ToolsMod is the go.mod of the side module that pins etcd, kwok and kwokctl.
	//go:embed tools.mod
	ToolsMod string
	// ToolsSum is the go.sum of that module.
	//go:embed tools.sum
	ToolsSum string

	//go:embed stages/node.yaml
	nodeStages string
	//go:embed stages/pod.yaml
	podStages string
)

// Stages returns the YAML stream that tells KWOK how nodes and pods behave.
func Stages() string {
	return nodeStages + "---\n" + podStages
}
