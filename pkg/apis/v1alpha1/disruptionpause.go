package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MaxPauseText is the most characters in the reason of a pause, and in the name of who has set it.
const MaxPauseText = 256

// DisruptionPause stops every removal that Karpenter chooses, and expiry, for as long as it stands. Launches,
// interruptions, repair and deletes by hand go on. The controller deletes it once it has run out.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=".spec.nodePool"
// +kubebuilder:printcolumn:name="For",type=string,JSONPath=".spec.for"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="By",type=string,JSONPath=".spec.by"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".spec.reason"
type DisruptionPause struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Spec DisruptionPauseSpec `json:"spec"`
	// +optional
	Status DisruptionPauseStatus `json:"status,omitzero"`
}

// DisruptionPauseSpec says what is paused, why, and for how long.
type DisruptionPauseSpec struct {
	// NodePool names the one pool that is paused. Without it, all are.
	//
	// +kubebuilder:validation:MaxLength=253
	NodePool string `json:"nodePool,omitempty"`
	// For is how long the pause stands from its creation: a duration such as "90m" or "2d", or "Never".
	//
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^(([0-9]+(\.[0-9]+)?[smhdw])+|[Nn]ever)$`
	For string `json:"for,omitempty"`
	// Reason is shown on the nodes.
	//
	// +kubebuilder:validation:MaxLength=256
	Reason string `json:"reason,omitempty"`
	// By says who has paused. Nothing checks it. Without it, the nodes name the field manager.
	//
	// +kubebuilder:validation:MaxLength=256
	By string `json:"by,omitempty"`
}

// DisruptionPauseStatus says where the pause has taken hold.
type DisruptionPauseStatus struct {
	// SeenBy has an entry for each controller that will commit no further removal.
	//
	// +listType=map
	// +listMapKey=controller
	SeenBy []Sighting `json:"seenBy,omitempty"`
}

// Sighting is one controller's word that a pause has taken hold.
type Sighting struct {
	// Controller is the name of the controller's Lease.
	Controller string `json:"controller"`
	// ObservedGeneration is that of the pause which it has seen.
	ObservedGeneration int64 `json:"observedGeneration"`
}

// DisruptionPauseList is a list of DisruptionPauses.
//
// +kubebuilder:object:root=true
type DisruptionPauseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DisruptionPause `json:"items"`
}
