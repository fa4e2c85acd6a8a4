// Package startup checks what the extension and the companion need of a cluster before they start.
package startup

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/crds"
)

// CheckCRDs returns an error, with the command that mends it, unless the cluster serves the project's own kinds.
// It asks discovery, which needs no right.
func CheckCRDs(mapper meta.RESTMapper) error {
	for _, crd := range crds.All() {
		for _, version := range crd.Spec.Versions {
			_, err := mapper.RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, version.Name)
			if meta.IsNoMatchError(err) {
				return fmt.Errorf("the cluster lacks the CRD %s (%s); install or upgrade this release's Helm chart, "+
					"or run in its source tree: kubectl apply --server-side -f pkg/apis/crds", crd.Name, version.Name)
			} else if err != nil {
				return fmt.Errorf("looking for the CRD %s, %w", crd.Name, err)
			}
		}
	}
	return nil
}
