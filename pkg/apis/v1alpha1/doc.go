// Package v1alpha1 has the types of the API group karpenter-scaledown.github.io.
//
// +kubebuilder:object:generate=true
// +groupName=karpenter-scaledown.github.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Group is the API group of the project's own objects.
const Group = "karpenter-scaledown.github.io"

// GroupVersion names this package's API.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

// Like Karpenter's own types, these join client-go's scheme on import, so a provider's main needs no change.
func init() {
	scheme.Scheme.AddKnownTypes(GroupVersion, &NodeRemoval{}, &NodeRemovalList{}, &DisruptionPause{}, &DisruptionPauseList{})
	metav1.AddToGroupVersion(scheme.Scheme, GroupVersion)
}
