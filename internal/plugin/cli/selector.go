package cli

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
)

func ParseSelector(typed string) (labels.Selector, error) {
	selector, err := labels.Parse(typed)
	if err != nil {
		return nil, fmt.Errorf("reading --selector %q, %w", typed, err)
	}
	return selector, nil
}
