package cluster

import (
	"context"
	"io"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

// CurrentStock is a StockVersion that means the version of core that the controller at ControllerPath is built on.
const CurrentStock = "current"

// FindStock returns what Up would run for the given StockVersion and ControllerPath. It prefers the controller's own
// counterpart, which shares its libraries and so is quick to build.
func FindStock(ctx context.Context, version, controller string, progress io.Writer) (tools.Stock, error) {
	if version != CurrentStock && !tools.BuiltOn(controller, version) {
		return tools.EnsureRelease(ctx, version, progress)
	}
	_, stock, err := FindControllers(ctx, controller, progress)
	return stock, err
}

// FindControllers returns the controller that Up would run for the given ControllerPath, and its stock counterpart.
func FindControllers(ctx context.Context, given string, progress io.Writer) (ours string, stock tools.Stock, err error) {
	if ours, err = findController(ctx, given, progress); err != nil {
		return "", tools.Stock{}, err
	}
	stock, err = tools.EnsureStock(ctx, ours, progress)
	return ours, stock, err
}
