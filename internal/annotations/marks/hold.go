package marks

import (
	"maps"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// hold is the record beside a do-not-disrupt of the companion's, on a Node or a Pod.
type hold struct {
	// Replaced is the value that the user had given do-not-disrupt, such as a pod's "30m".
	Replaced *string `json:"replaced,omitempty"`
}

// Held reports whether the object's do-not-disrupt is the companion's. Any value but "true" is one that a user has
// written since.
func Held(object metav1.Object) bool {
	return HasHoldRecord(object) && object.GetAnnotations()[v1.DoNotDisruptAnnotationKey] == "true"
}

// HasHoldRecord reports whether there is anything for Release to take away.
func HasHoldRecord(object metav1.Object) bool {
	return lo.HasKey(object.GetAnnotations(), CompanionHoldAnnotationKey)
}

// Hold gives the object do-not-disrupt, and reports whether that changed it. A user's own "true" is left as theirs.
// Like Release it replaces the map of annotations, so a shallow copy of a cached object is safe to pass.
func Hold(object metav1.Object) bool {
	value, present := object.GetAnnotations()[v1.DoNotDisruptAnnotationKey]
	if value == "true" {
		return false
	}
	object.SetAnnotations(lo.Assign(object.GetAnnotations(), map[string]string{
		v1.DoNotDisruptAnnotationKey: "true",
		CompanionHoldAnnotationKey:   encode(&hold{Replaced: lo.Ternary(present, &value, nil)}),
	}))
	return true
}

// Release leaves the object as its user wrote it, and reports whether that changed it.
func Release(object metav1.Object) bool {
	if !HasHoldRecord(object) {
		return false
	}
	annotations := maps.Clone(object.GetAnnotations())
	if Held(object) {
		delete(annotations, v1.DoNotDisruptAnnotationKey)
		// A record that cannot be read still marks the hold as the companion's.
		if record, _ := read[hold](object, CompanionHoldAnnotationKey); record != nil && record.Replaced != nil {
			annotations[v1.DoNotDisruptAnnotationKey] = *record.Replaced
		}
	}
	delete(annotations, CompanionHoldAnnotationKey)
	object.SetAnnotations(annotations)
	return true
}
