package marks

import (
	"maps"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// timedStamp is a do-not-disrupt that outlasts any pod: a century, which core counts from the pod's start.
const timedStamp = "876000h"

// hold is the record beside a do-not-disrupt of the companion's, on a Node or a Pod.
type hold struct {
	// Replaced is the value that the user had given do-not-disrupt, such as a pod's "30m".
	Replaced *string `json:"replaced,omitempty"`
	// Timed means that the companion wrote timedStamp, so that a "true" is the user's.
	Timed bool `json:"timed,omitempty"`
}

// Held reports whether the object's do-not-disrupt is the companion's. Any value but the one that it wrote is one that a
// user has written since.
func Held(object metav1.Object) bool {
	if !HasHoldRecord(object) {
		return false
	}
	value := object.GetAnnotations()[v1.DoNotDisruptAnnotationKey]
	if value != "true" {
		return value == timedStamp
	}
	record, _ := read[hold](object, CompanionHoldAnnotationKey)
	return record == nil || !record.Timed
}

// Kept reports whether the object has a do-not-disrupt without an end, be it a user's or the companion's.
func Kept(object metav1.Object) bool {
	return object.GetAnnotations()[v1.DoNotDisruptAnnotationKey] == "true" || Held(object)
}

// HasHoldRecord reports whether there is anything for Release to take away.
func HasHoldRecord(object metav1.Object) bool {
	return lo.HasKey(object.GetAnnotations(), CompanionHoldAnnotationKey)
}

// Hold gives the object do-not-disrupt: "true", and reports whether that changed it. A user's own "true" is left as theirs.
// Like Release it replaces the map of annotations, so a shallow copy of a cached object is safe to pass.
func Hold(object metav1.Object) bool { return holdWith(object, "true") }

// HoldTimed is Hold with a duration, over which a user's "true" can be seen. Core reads one only on a pod, from v1.12.
func HoldTimed(pod metav1.Object) bool { return holdWith(pod, timedStamp) }

func holdWith(object metav1.Object, value string) bool {
	if Kept(object) && (!Held(object) || object.GetAnnotations()[v1.DoNotDisruptAnnotationKey] == value) {
		return false
	}
	Release(object)
	record := hold{Timed: value == timedStamp}
	if replaced, present := object.GetAnnotations()[v1.DoNotDisruptAnnotationKey]; present {
		record.Replaced = &replaced
	}
	object.SetAnnotations(lo.Assign(object.GetAnnotations(), map[string]string{
		v1.DoNotDisruptAnnotationKey: value,
		CompanionHoldAnnotationKey:   encode(&record),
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
