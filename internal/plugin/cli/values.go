package cli

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// ParseSelector reads the value of --selector.
func ParseSelector(typed string) (labels.Selector, error) {
	selector, err := labels.Parse(typed)
	if err != nil {
		return nil, fmt.Errorf("reading --selector %q, %w", typed, err)
	}
	return selector, nil
}

// ParseMoment reads a flag's value that is either so long ago, or an RFC 3339 time.
func ParseMoment(flag, value string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(value); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	if at, err := time.Parse(time.RFC3339, value); err == nil {
		return at, nil
	}
	return time.Time{}, fmt.Errorf("--%s is %q, but must be a duration such as 48h, or a time such as 2030-01-31T08:00:00Z", flag, value)
}
