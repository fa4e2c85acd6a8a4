package keys

import (
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Pool is what a NodePool's annotations ask for. An unusable value counts as the one that keeps the most nodes.
type Pool struct {
	JobsRunToCompletion bool
	// MaxCompletionWait is nil where it is not set, and holds no duration for "Never".
	MaxCompletionWait *v1.NillableDuration
	Problems          []Problem
}

// Pool reads the annotations of a NodePool.
func (Reader) Pool(annotations map[string]string) Pool {
	var p Pool
	for _, key := range poolKeys {
		if value, present := annotations[key.name]; present && !key.read(&p, value) {
			p.Problems = append(p.Problems, Problem{Key: key.name, Value: value, Want: key.want, Effect: key.effect})
		}
	}
	return p
}

var poolKeys = []struct {
	name, want, effect string
	// read stores the value, or the safe one, and reports whether the value was usable.
	read func(*Pool, string) bool
}{
	{
		name: apis.JobsRunToCompletionAnnotationKey, want: wantWord, effect: `it counts as "true"`,
		read: func(p *Pool, value string) bool {
			on, ok := Word(value)
			p.JobsRunToCompletion = on || !ok
			return ok
		},
	},
	{
		name: apis.MaxCompletionWaitAnnotationKey, want: `a duration such as "90m" or "48h", or "Never"`, effect: `it counts as "Never"`,
		read: func(p *Pool, value string) bool {
			p.MaxCompletionWait = &v1.NillableDuration{}
			if wait, err := time.ParseDuration(normalize(value)); err == nil && wait >= 0 {
				p.MaxCompletionWait.Duration = &wait
				return true
			}
			return normalize(value) == "never"
		},
	},
}
