package cluster

import (
	"context"
	"io"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

// FindControllers returns the controller that Up would run for the given ControllerPath, and its stock counterpart.
func FindControllers(ctx context.Context, given string, progress io.Writer) (ours string, stock tools.Stock, err error) {
	if ours, err = findController(ctx, given, progress); err != nil {
		return "", tools.Stock{}, err
	}
	stock, err = tools.EnsureStock(ctx, ours, progress)
	return ours, stock, err
}
