package inventory

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is any API object. It is controller-runtime's client.Object, for the packages that may import no client.
type Object interface {
	metav1.Object
	runtime.Object
}
