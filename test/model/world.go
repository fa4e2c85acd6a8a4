package model

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	// tick is the time in which each actor gets one turn.
	tick = 5 * time.Second
	// stormLength is for how long users and faults are at work.
	stormLength = 20 * time.Minute
	// restLimit outlasts the longest back-off, which is that of a surge.
	restLimit = 90 * time.Minute
	// idleTick shortens the waits after the storm.
	idleTick = 30 * time.Second
)

// world is the state of one run.
type world struct {
	seed   uint64
	random *rand.Rand
	plant  Plant
	now    time.Time
	// calm means that users and faults have stopped.
	calm bool

	settings inventory.Settings
	pools    []*pool
	services []*service
	brakes   []*brake
	// machines are those that exist, the oldest first. byName also has those that have gone.
	machines []*machine
	byName   map[string]*machine
	records  recordStore
	// serial numbers names and resource versions.
	serial int

	// controller is nil from a crash until startAt.
	controller *controller
	startAt    time.Time
	faults     faults

	trace   []Line
	failure *Failure
}

func newWorld(seed uint64, plant Plant) *world {
	w := &world{
		seed: seed, random: rand.New(rand.NewPCG(seed, 0)), plant: plant, now: fixture.Now,
		byName: map[string]*machine{}, records: newRecordStore(),
	}
	w.settings = inventory.Settings{Keys: keys.Reader{Surge: true}, Cap: pick(w, []int{0, 0, 3, 5})}
	w.addPools()
	return w
}

func (w *world) run() {
	for w.failure == nil && w.now.Sub(fixture.Now) < stormLength {
		w.step(tick)
	}
	w.calm, w.faults = true, faults{}
	for busy := true; w.failure == nil; {
		before := len(w.trace)
		w.step(lo.Ternary(busy, tick, idleTick))
		busy = len(w.trace) > before
		switch subject, what := w.unrest(); {
		case subject == "":
			w.checkHistory()
			return
		case w.now.Sub(fixture.Now) > stormLength+restLimit:
			w.fail(ComesToRest, subject, "%s", what)
		}
	}
}

// step gives every actor a turn, in a random order.
func (w *world) step(elapsed time.Duration) {
	w.now = w.now.Add(elapsed)
	actors := []func(){w.boot, w.runPods, w.keepServices, w.thaw, w.releaseBrakes}
	if w.calm {
		w.unmarkUnfitting()
	} else {
		w.dealFaults()
		actors = append(actors, w.meddle, w.addWork)
	}
	if w.controller == nil && !w.now.Before(w.startAt) {
		w.start()
	}
	if c := w.controller; c != nil {
		c.refresh()
		for _, actor := range c.actors() {
			actors = append(actors, func() { c.survive(actor) })
		}
	}
	w.random.Shuffle(len(actors), func(i, j int) { actors[i], actors[j] = actors[j], actors[i] })
	for _, act := range actors {
		if w.failure == nil {
			act()
		}
	}
}

func (w *world) next() string {
	w.serial++
	return fmt.Sprintf("%05d", w.serial)
}

// chance is true once in so many times.
func (w *world) chance(times int) bool { return w.random.IntN(times) == 0 }

// mishap is like chance, but never true once the world is calm.
func (w *world) mishap(times int) bool { return !w.calm && w.chance(times) }

// within returns a later time that is at most so many ticks away.
func (w *world) within(ticks int) time.Time {
	return w.now.Add(time.Duration(1+w.random.IntN(ticks)) * tick)
}

// pick returns one of the items, or zero if there is none.
func pick[T any](w *world, items []T) T { return lo.SampleBy(items, w.random.IntN) }

// happenedBefore reports whether something has happened at all, and before that time.
func happenedBefore(at, limit time.Time) bool { return !at.IsZero() && at.Before(limit) }
