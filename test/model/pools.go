package model

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	pause               = 20 * time.Second
	completionWait      = 30 * time.Second
	surgeWait           = 30 * time.Second
	rackSize            = 2
	rateNodes, rateSpan = 2, 30 * time.Second
	// A window is open for the first windowLength of each windowPeriod. Its zone is an odd number of minutes ahead.
	window                     = "1-59/2 * * * * for 90s in Asia/Kathmandu"
	windowLength, windowPeriod = 90 * time.Second, 2 * time.Minute
	// poolSize is the most nodes that users ask of a pool.
	poolSize = 6
)

// pool is a NodePool, with what the checks remember of it.
type pool struct {
	// object is replaced and never changed, since the cache shares it.
	object *v1.NodePool
	// budget is what it allows, but for a freeze that ends at thawAt.
	budget string
	thawAt time.Time
	// paced means that it is replaced zone by zone, and racked that each rack is a group.
	paced, racked bool
	// rated and windowed mean that it has those keys.
	rated, windowed bool
	// badUntil is when its bad image is taken back.
	badUntil time.Time
	// counted are its machines that count towards the rate, and turnSince is the start of the last turn on a record.
	counted   []*machine
	turnSince time.Time

	// lastReplaced is the last of its machines that drift has taken and that has gone.
	lastReplaced *machine
	// turnUnstored means that a fault has kept its turn from the API server, or has taken it away there.
	turnUnstored bool
}

// addPools gives the world a static pool and a dynamic one. Small clusters keep the cycles cheap.
func (w *world) addPools() {
	for _, name := range []string{"static", "dynamic"} {
		p := &pool{budget: pick(w, []string{"2", "4", "4", "6"}), paced: w.chance(3), racked: w.chance(3), rated: w.chance(4), windowed: w.chance(4)}
		options := []fixture.PoolOption{
			fixture.Budget(p.budget),
			fixture.Key(apis.MaxCompletionWaitAnnotationKey, completionWait.String()),
			fixture.Key(apis.MaxSurgeWaitAnnotationKey, surgeWait.String()),
		}
		if name == "static" {
			options = append(options, fixture.Replicas(poolSize))
		}
		if p.paced {
			options = append(options, fixture.ZoneByZone, fixture.Key(apis.RolloutPauseAnnotationKey, pause.String()))
		}
		if p.rated {
			options = append(options, fixture.Rate(fmt.Sprint(rateNodes, "/", rateSpan)))
		}
		if p.windowed {
			options = append(options, fixture.RolloutWindow(window), fixture.ConsolidationWindow(window))
		}
		if p.racked {
			options = append(options, fixture.ByRack)
		}
		p.object = fixture.Pool(name, options...)
		p.object.UID = types.UID(name)
		p.object.StatusConditions().SetTrue(apis.ConditionTypeScaleDownController)
		w.pools = append(w.pools, p)
		if w.chance(2) {
			w.services = append(w.services, &service{Service: fixture.NewService(name+"-app", 1), pool: p, surges: true})
		} else if p.paced {
			w.services = append(w.services, &service{Service: fixture.NewService(name+"-app", 1), pool: p})
		}
	}
}

func (p *pool) name() string { return p.object.Name }

func (p *pool) static() bool { return p.object.Spec.Replicas != nil }

func (p *pool) replicas() int { return int(*p.object.Spec.Replicas) }

func (p *pool) unitSize() int { return lo.Ternary(p.racked, rackSize, 1) }

func (p *pool) edit(change fixture.PoolOption) {
	p.object = p.object.DeepCopy()
	p.object.Generation++
	change(p.object)
}

// machinesOf returns those of the pool's machines that exist and are so.
func (w *world) machinesOf(p *pool, is func(*machine) bool) []*machine {
	return lo.Filter(w.machines, func(m *machine, _ int) bool { return m.pool == p && is(m) })
}
