// Package crds holds the CustomResourceDefinitions of the project's API group. "make generate" writes them.
package crds

import (
	_ "embed"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

//go:embed karpenter-scaledown.github.io_noderemovals.yaml
var nodeRemovals []byte

//go:embed karpenter-scaledown.github.io_disruptionpauses.yaml
var disruptionPauses []byte

// All returns the definitions that the controllers need.
func All() []*apiextensionsv1.CustomResourceDefinition {
	return lo.Map([][]byte{nodeRemovals, disruptionPauses}, func(text []byte, _ int) *apiextensionsv1.CustomResourceDefinition {
		return object.Unmarshal[apiextensionsv1.CustomResourceDefinition](text)
	})
}
