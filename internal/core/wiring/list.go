package wiring

import (
	"fmt"
	"slices"
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"

	"github.com/awslabs/operatorpkg/controller"
)

// list holds core's controllers, and the first way in which they were not as expected.
type list struct {
	controllers []controller.Controller
	err         error
}

// find returns core's one controller of type T and its position.
func find[T controller.Controller](l *list) (found T, position int) {
	count := 0
	for i, c := range l.controllers {
		if typed, ok := c.(T); ok {
			found, position = typed, i
			count++
		}
	}
	if count != 1 {
		l.fail(fmt.Errorf("it has %d controllers of type %T, not 1", count, found))
	}
	return found, position
}

// replace puts another controller in the place of core's one of type T.
func replace[T controller.Controller](l *list, with controller.Controller) {
	if _, position := find[T](l); l.err == nil {
		l.controllers[position] = with
	}
}

// rebuild replaces core's controller with one of the same type.
func rebuild[T controller.Controller](l *list, with T) { replace[T](l, with) }

// drop takes out core's one controller of a type that not every core has.
func (l *list) drop(is func(controller.Controller) bool, what string) {
	before := len(l.controllers)
	if l.controllers = slices.DeleteFunc(l.controllers, is); before-len(l.controllers) != 1 {
		l.fail(fmt.Errorf("it has %d controllers %s, not 1", before-len(l.controllers), what))
	}
}

func (l *list) fail(err error) {
	if l.err == nil && err != nil {
		l.err = fmt.Errorf("karpenter-scaledown does not support this version of sigs.k8s.io/karpenter: %w; "+
			"build with one of %s", err, strings.Join(adapter.Tested(), ", "))
	}
}
