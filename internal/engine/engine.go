// Package engine owns what is under way.
package engine

import "github.com/karpenter-scaledown/scaledown/internal/removal"

// Engine gives the controllers their decisions.
type Engine = removal.Tracker
