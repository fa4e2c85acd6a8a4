package wiring

import (
	"fmt"

	"github.com/awslabs/operatorpkg/controller"
)

// find returns the position of core's one controller of type T.
func find[T controller.Controller](controllers []controller.Controller) (int, error) {
	var positions []int
	for i, c := range controllers {
		if _, ok := c.(T); ok {
			positions = append(positions, i)
		}
	}
	if len(positions) != 1 {
		var want T
		return 0, unsupported(fmt.Errorf("it has %d controllers of type %T, not 1", len(positions), want))
	}
	return positions[0], nil
}

// replace puts what build makes in the place of core's one controller of type T.
func replace[T controller.Controller](controllers []controller.Controller, build func(T) controller.Controller) error {
	i, err := find[T](controllers)
	if err != nil {
		return err
	}
	original, _ := controllers[i].(T)
	controllers[i] = build(original)
	return nil
}

func unsupported(err error) error {
	return fmt.Errorf("karpenter-scaledown does not support this version of sigs.k8s.io/karpenter: %w; "+
		"build with the version in karpenter-scaledown's go.mod", err)
}
