package scenario

import (
	"math"
	"math/rand/v2"
	"time"
)

// durations is the distribution of a phase's run times.
type durations interface {
	draw(*rand.Rand) time.Duration
}

type uniform struct{ shortest, longest time.Duration }

func (u uniform) draw(random *rand.Rand) time.Duration {
	return u.shortest + time.Duration(random.Float64()*float64(u.longest-u.shortest))
}

// logNormal gives many short jobs and a few long ones. The mean is that before they are cut off at longest.
type logNormal struct {
	mean, longest time.Duration
	sigma         float64
}

func (l logNormal) draw(random *rand.Rand) time.Duration {
	drawn := float64(l.mean) * math.Exp(l.sigma*random.NormFloat64()-l.sigma*l.sigma/2)
	// Compared as floats, since a draw may be too large for a Duration.
	if drawn >= float64(l.longest) {
		return l.longest
	}
	return time.Duration(drawn)
}
