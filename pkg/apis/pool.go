package apis

// Conditions that the extension writes on a NodePool. Neither bears on its Ready.
const (
	// ConditionTypeScaleDownBlocked is True while a static pool cannot get down to its replicas, or an unusable key holds
	// the pool's nodes. Its reason is one of those below, or that of the node that is in the way.
	ConditionTypeScaleDownBlocked = "ScaleDownBlocked"
	// ConditionTypeScaleDownController has the extension's version as its message.
	ConditionTypeScaleDownController = "ScaleDownController"
)

// The reasons that only a NodePool's conditions have.
const (
	ReasonNotBlocked       Reason = "NotBlocked"
	ReasonNoWholeGroupFits Reason = "NoWholeGroupFits"
	ReasonExtension        Reason = "Extension"
)
