package cluster

type ControllerKind string

const (
	StockController     ControllerKind = "stock"
	CompanionController ControllerKind = "companion"
	ExtensionController ControllerKind = "extension"
)

var ControllerWords = map[ControllerKind]string{
	StockController: "stock Karpenter", CompanionController: "stock Karpenter with the companion", ExtensionController: "Karpenter with the extension",
}
