// Package crds holds the CustomResourceDefinitions of the project's API group. "make generate" writes them.
package crds

import (
	_ "embed"

	"github.com/awslabs/operatorpkg/object"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

//go:embed karpenter-scaledown.github.io_noderemovals.yaml
var nodeRemovals []byte

// All returns the definitions that the controllers need.
func All() []*apiextensionsv1.CustomResourceDefinition {
	return []*apiextensionsv1.CustomResourceDefinition{object.Unmarshal[apiextensionsv1.CustomResourceDefinition](nodeRemovals)}
}
