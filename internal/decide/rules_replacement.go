package decide

import (
	"strconv"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about the nodes that are launched to replace others.

// slowBoot is how long a node may wait for its own replacement before that is reported as a blocker.
const slowBoot = time.Minute

const (
	waitForBoot WayOut = "Wait for the new node. If it does not become ready, read its NodeClaim's conditions."
	mendLaunch  WayOut = "Mend what the launch's error names, or let the NodePool use other instance types or zones."
)

// launches is how far the replacements of one removal have come.
type launches struct {
	unlaunched bool
	// booting is the blocker that names those that are not initialized, or nil.
	booting *Blocker
	// readyAt is when the last of the others was.
	readyAt time.Time
}

// launches looks at a removal's replacements once, and not for each member of its group.
func (s subject) launches() launches {
	names := s.observed().Replacements
	if len(names) == 0 {
		return launches{}
	}
	l, known := s.cycle.launches[names[0]]
	if known {
		return l
	}
	var booting []*inventory.Node
	for _, name := range names {
		n := s.cycle.byClaimName()[name]
		l.unlaunched = l.unlaunched || n == nil || !n.Launched
		switch {
		case n == nil:
		case n.Initialized:
			l.readyAt = lo.Latest(l.readyAt, lo.FromPtr(inventory.Condition(n.Claim, v1.ConditionTypeInitialized)).LastTransitionTime.Time)
		default:
			booting = append(booting, n)
		}
	}
	if len(booting) > 0 {
		l.booting = new(awaiting(booting, "The node goes once its replacement is ready: "))
	}
	s.cycle.launches[names[0]] = l
	return l
}

// replacementPending is for a node that core will delete once its replacements are ready.
func replacementPending(s subject) []Blocker {
	if s.Deleting || s.Pool == nil {
		return nil
	}
	launches := s.launches()
	// Where launches fail at once, the node is taken and given back every few seconds. Its answer stays the same.
	failure, failing := s.cycle.observed.Failures[PoolMethod{Pool: s.Pool.Name, Method: s.observed().RemovedBy}]
	switch {
	case failing && launches.unlaunched:
		return []Blocker{launchFailed(s, failure, false)}
	case launches.booting != nil && s.cycle.inv.Now.Sub(s.LeavingSince) >= slowBoot:
		return []Blocker{*launches.booting}
	default:
		return nil
	}
}

func awaiting(booting []*inventory.Node, lead string) Blocker {
	// By its NodeClaim, so that the message does not change when the Node joins.
	claims := sorted(lo.Map(booting, func(n *inventory.Node, _ int) Object { return Object{Kind: "NodeClaim", Object: n.Claim} }))
	return Blocker{
		Reason: apis.ReasonAwaitingReplacement, Brief: "waits for " + firstOf(claims), Objects: claims, WayOut: waitForBoot, Observed: true,
		Sentence: []Clause{{Words: lead, Objects: claims, WithKind: true}},
	}
}

func replacementFailing(s subject) []Blocker {
	failure, failing := s.cycle.observed.Failures[PoolMethod{Pool: s.Pool.Name, Method: s.method}]
	if !failing {
		return nil
	}
	paused := s.method.is(byAnyDrift) && s.cycle.inv.Now.Before(failure.NextTry) && s.cycle.retriesCostOthers(s.Pool)
	wouldBeTried := len(s.route.stuck) == 0 && !s.route.verdict.Keeps()
	if !paused && !wouldBeTried {
		return nil
	}
	b := launchFailed(s, failure, paused)
	b.Advisory = !paused && !s.triesFillBudget()
	return []Blocker{b}
}

// triesFillBudget reports whether the budget is used up by nodes whose replacement is being tried. It is then the
// failures that keep the pool's other nodes, and their reason should not change with each try.
func (s subject) triesFillBudget() bool {
	b := s.cycle.budget(s.Pool, s.method)
	return b.room.Free < s.cycle.charge(s.route) && b.allTrying
}

// retriesCostOthers reports whether a pool whose launches fail should back off, where stock retries at once. Under a
// cap each try takes a place from all pools, a group's try launches machines only to terminate them, and a high
// priority would put the pool first in every turn.
func (c *cycle) retriesCostOthers(pool *inventory.Pool) bool {
	if c.inv.Cap > 0 || pool.Keys.Grouped() {
		return true
	}
	return lo.SomeBy(lo.Keys(c.pools), (*inventory.Pool).Reorders) && lo.CountBy(lo.Values(c.pools), func(p *poolFacts) bool { return p.drifting }) > 1
}

func launchFailed(s subject, failure Failure, paused bool) Blocker {
	b := Blocker{Reason: apis.ReasonReplacementFailing, Brief: "no error was given", Observed: true}
	cause := "it was deleted or never became ready, and gave no error"
	if failure.Error != "" {
		cause, b.Brief, b.WayOut = strconv.Quote(failure.Error), failure.Error, mendLaunch
	}
	nextTry := "within seconds"
	if paused {
		nextTry, b.Until = "at "+words.Time(failure.NextTry), failure.NextTry
	}
	return s.byPool(b, say("The last replacement for a node of NodePool %s failed: %s. The next try is %s", s.Pool.Name, cause, nextTry))
}

// offeringWithdrawn stands in for core's verdict. After a launch has found no capacity, a provider stops offering that
// machine for some minutes, and core then blames the NodePool's requirements.
func offeringWithdrawn(s subject, failure Failure) Blocker {
	return s.byPool(Blocker{Reason: apis.ReasonReplacementFailing, Brief: failure.Error, WayOut: mendLaunch},
		say("The last replacement for a node of NodePool %s failed: %q. The next try is when the cloud provider offers such a machine again",
			s.Pool.Name, failure.Error))
}
