package scenario

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// phase is how far a NodeClaim has come in its life.
type phase int

const (
	starting phase = iota
	running
	leaving
	gone
)

func (p phase) String() string {
	return [...]string{"starting", "running", "being removed", "gone"}[p]
}

// claim is what a run remembers of a NodeClaim, also after it has gone.
type claim struct {
	name, node, pool, zone string
	phase                  phase
	// departure is 1 for the first NodeClaim whose removal began, 2 for the next, and 0 for one that stays.
	departure int
}

// state is everything that picks and checks decide on.
type state struct {
	// claims holds every NodeClaim of the run, in the order of launch.
	claims []claim
	nodes  []corev1.Node
	pods   []corev1.Pod
	jobs   []batchv1.Job
	picks  picks
	// outputs holds the result of each command that a check asked for, by the command as written.
	outputs map[string]output
}

type output struct {
	text string
	err  error
}

// named returns the present state of the NodeClaims that the names stand for.
func (s state) named(names ...string) []claim {
	var claims []claim
	for _, name := range names {
		for _, then := range s.picks[name].claims {
			if i := slices.IndexFunc(s.claims, func(c claim) bool { return c.name == then.name }); i >= 0 {
				claims = append(claims, s.claims[i])
			}
		}
	}
	return claims
}

// in reports whether the NodeClaim belongs to the pool; every one belongs to "".
func (c claim) in(pool string) bool {
	return pool == "" || c.pool == pool
}
