package options

import (
	"flag"
	"time"
)

// Companion are the values of the companion's own flags.
type Companion struct {
	OnCompletion                      bool
	Floors                            bool
	HonorClusterAutoscalerAnnotations bool
	KeepRemovals                      time.Duration
	Mirror                            Mirror
}

// AddFlags starts from the defaults, and returns an error for a bad environment variable.
func (c *Companion) AddFlags(fs *flag.FlagSet) error {
	*c = Companion{KeepRemovals: Defaults().KeepRemovals, Mirror: Defaults().Mirror}
	return define(fs, append(c.Mirror.definitions(),
		definition{"on-completion", (*word)(&c.OnCompletion), "Let on-completion pods run to their end, by putting do-not-disrupt on them and on their nodes."},
		definition{"floors", (*word)(&c.Floors), "Keep min-nodes and min-resources, by putting do-not-disrupt on enough nodes."},
		definition{
			"honor-cluster-autoscaler-annotations", (*word)(&c.HonorClusterAutoscalerAnnotations),
			`Put do-not-disrupt on what cluster-autoscaler's safe-to-evict: "false" and scale-down-disabled protect.`,
		},
		keepRemovals(&c.KeepRemovals),
	))
}
