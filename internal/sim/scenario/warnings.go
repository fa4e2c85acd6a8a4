package scenario

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// These say where the simulator would not play a scenario as a real cluster does.
const (
	noTaintEviction = "a NoExecute taint evicts no pod in the simulator; delete or drain the pods in a step"
	noMetrics       = "the simulator has no metrics, so an autoscaler only keeps its target between its minimum and maximum"
	noInstanceType  = "in the simulator a static pool launches nothing without a requirement on " + corev1.LabelInstanceTypeStable
)

func warnOfCommand(v value, c command) {
	addsNoExecute := func(word string) bool { return strings.HasSuffix(word, ":"+string(corev1.TaintEffectNoExecute)) }
	switch verb := c.verb(); {
	case verb == "autoscale":
		v.warn(noMetrics)
	case verb == "taint" && slices.ContainsFunc(c, addsNoExecute):
		v.warn(noTaintEviction)
	}
}

func warnOfManifest(v value, object *unstructured.Unstructured) {
	switch object.GetKind() {
	case "HorizontalPodAutoscaler":
		v.warn(noMetrics)
	case "NodePool":
		replicas, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "replicas")
		if replicas != nil && !choosesInstanceType(object) {
			v.warn(noInstanceType)
		}
	}
}

func choosesInstanceType(pool *unstructured.Unstructured) bool {
	// Core turns the template's labels into requirements.
	_, labelled, _ := unstructured.NestedString(pool.Object, "spec", "template", "metadata", "labels", corev1.LabelInstanceTypeStable)
	field, _, _ := unstructured.NestedFieldNoCopy(pool.Object, "spec", "template", "spec", "requirements")
	requirements, _ := field.([]any)
	return labelled || slices.ContainsFunc(requirements, func(item any) bool {
		requirement, _ := item.(map[string]any)
		return requirement["key"] == corev1.LabelInstanceTypeStable
	})
}
