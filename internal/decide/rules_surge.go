package decide

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here are about surges: pods that get a Ready successor before their node is drained.

const (
	waitForSuccessor WayOut = "Wait for the successor. If it does not become Ready, read its events and those of its ReplicaSet."
	allowRelease     WayOut = "Let Karpenter patch the pods: mend its rights, or the admission policy that refuses it."
	mendSuccessor    WayOut = "Mend what kept the successor, or raise the NodePool's max-surge-wait. With karpenter.sh/surge: \"false\" the pod is evicted without one, and is down meanwhile."
)

func surgingPods(surges []*inventory.Surge) []Object {
	return podObjects(lo.Map(surges, func(s *inventory.Surge, _ int) *corev1.Pod { return s.Pod }))
}

// awaitingSuccessor is for a node whose removal has begun, and that is deleted once its surges are served.
func awaitingSuccessor(s subject) []Blocker {
	if s.Deleting {
		return nil
	}
	attempt := s.observed().Surge.Attempt
	var found []Blocker
	if pods := surgingPods(s.SurgesIn(inventory.SurgePlanned)); len(pods) > 0 && attempt.Refusal != "" {
		found = append(found, Blocker{
			Reason: apis.ReasonAwaitingSuccessor, Brief: "cannot release " + firstOf(pods), Objects: pods, WayOut: allowRelease, Observed: true,
			Sentence: []Clause{say("The API server refuses the patch that would get a successor for ").naming(pods), say(": %s", quote(attempt.Refusal))},
		})
	}
	if pods, until := surgingPods(attempt.AwaitedRollouts(s.Node)), attempt.Deadline(s.Node); len(pods) > 0 {
		found = append(found, Blocker{
			Reason: apis.ReasonAwaitingSuccessor, Brief: "a rollout replaces " + firstOf(pods), Objects: pods, Until: until, WayOut: waitForSuccessor, Observed: true,
			Sentence: []Clause{say("The node waits until %s for a rollout to replace ", words.Time(until)).naming(pods)},
		})
	}
	if waiting := s.SurgesIn(inventory.SurgeWaiting); len(waiting) > 0 {
		return append(found, s.awaiting(waiting))
	}
	others := s.cycle.waitingIn(s.observed().Surge)
	if len(attempt.AwaitedRollouts(s.Node)) > 0 {
		others = lo.Reject(others, func(o Object, _ int) bool { return o.GetName() == s.Name() })
	}
	if len(others) > 0 {
		found = append(found, Blocker{
			Reason: apis.ReasonAwaitingSuccessor, Brief: "goes with " + firstOf(others), Objects: others, WayOut: waitForSuccessor, Observed: true,
			Sentence: []Clause{say("The node goes together with others whose pods wait for their successors: ").naming(others)},
		})
	}
	return found
}

// waitingIn returns the nodes of an attempt that have pods to wait for. All its nodes share the list.
func (c *cycle) waitingIn(observed ObservedSurge) []Object {
	if len(observed.Nodes) == 0 {
		return nil
	}
	first := observed.Nodes[0]
	if !lo.HasKey(c.surging, first) {
		c.surging[first] = nodeObjects(lo.Filter(observed.Nodes, func(n *inventory.Node, _ int) bool {
			return len(n.SurgesIn(inventory.SurgeWaiting))+len(observed.Attempt.AwaitedRollouts(n)) > 0
		}))
	}
	return c.surging[first]
}

func (s subject) awaiting(waiting []*inventory.Surge) Blocker {
	pods := surgingPods(waiting)
	successors := podObjects(lo.Compact(lo.Map(waiting, func(w *inventory.Surge, _ int) *corev1.Pod { return w.Successor })))
	b := Blocker{Reason: apis.ReasonAwaitingSuccessor, Brief: "no successor yet for " + firstOf(pods), Objects: slices.Concat(pods, successors), WayOut: waitForSuccessor}
	for _, w := range waiting {
		b.Until = lo.Latest(b.Until, w.Record.Deadline)
	}
	b.Sentence = []Clause{say("The node waits until %s for a Ready successor to ", words.Time(b.Until)).naming(pods)}
	if len(successors) > 0 {
		b.Brief = "waits for " + firstOf(successors)
		b.Sentence = append(b.Sentence, say(", namely ").naming(successors))
	}
	// A successor that has a node is simply starting. To name the node would rewrite the message when it binds.
	if lacking, found := lo.Find(waiting, func(w *inventory.Surge) bool { return w.Successor == nil || w.Successor.Spec.NodeName == "" }); found {
		b.Sentence = append(b.Sentence, say(". %s", surge.Trouble(lacking)))
	}
	b.Sentence = append(b.Sentence, say(". After that time %s", lo.Ternary(s.Committed, "it is drained all the same", "the surge is undone, and the node stays")))
	return b
}

// surgeUndone is advisory for a static pool's scale-down, which tries a surge of its own and then drains the node.
func surgeUndone(s subject) []Blocker {
	if len(s.Surges) == 0 || s.cycle.inv.Keys.Stock {
		return nil
	}
	b := Blocker{Reason: apis.ReasonSurgeUndone, Advisory: s.method == ByScaleDown}
	if failed := s.FailedSurges(s.cycle.inv.Now); len(failed) > 0 {
		b.Objects, b.Until, b.WayOut = surgingPods(failed), s.Undone.RetryAt, mendSuccessor
		b.Brief = firstOf(b.Objects) + "; next try at " + words.Time(b.Until)
		b.Sentence = []Clause{say("The last surge was undone: %s. The next try is at %s", s.Undone.Why, words.Time(b.Until))}
		return []Blocker{b}
	}
	if b.Objects = surgingPods(s.ReleasedSurges()); len(b.Objects) == 0 {
		return nil
	}
	b.Brief, b.WayOut = "hands back "+firstOf(b.Objects), allowRelease
	b.Sentence = []Clause{say("A surge was called off, and Karpenter has yet to hand these pods back to their ReplicaSets: ").naming(b.Objects)}
	return []Blocker{b}
}

// runsSuccessor keeps a node until the pod that its own takes over from has gone. A removal would evict the successor
// while it starts, or move both copies at once. A replacement is kept for a successor that is yet to come, too.
func runsSuccessor(s subject) []Blocker {
	surges, verb := s.Succeeding, "runs"
	if len(surges) == 0 && s.cycle.inv.Keys.Surge {
		surges, verb = s.cycle.surgesByReplacement()[s.Claim.Name], "keeps room for"
	}
	if len(surges) == 0 {
		return nil
	}
	pods := surgingPods(surges)
	return []Blocker{{
		Reason: apis.ReasonNominated, Brief: "takes over from " + firstOf(pods), Objects: pods, WayOut: waitForSuccessor, Routine: true,
		Observed: len(s.Succeeding) == 0,
		Sentence: []Clause{say("The node %s the successor to ", verb).naming(pods)},
	}}
}

// waitingByReplacement lists the surges that wait, by the name of each NodeClaim that was launched for their node.
func waitingByReplacement(inv *inventory.Inventory, observed Observed) map[string][]*inventory.Surge {
	surges := map[string][]*inventory.Surge{}
	for _, n := range inv.Nodes {
		if waiting := n.SurgesIn(inventory.SurgeWaiting); len(waiting) > 0 {
			for _, name := range observed.Nodes[n.Claim.UID].Replacements {
				surges[name] = append(surges[name], waiting...)
			}
		}
	}
	return surges
}

// surgeRefusals says why the pods that ask for a surge do not get one.
func (s subject) surgeRefusals(held []inventory.Undrainable) []Clause {
	for _, refused := range s.SurgesIn(inventory.SurgeRefused) {
		if slices.ContainsFunc(held, func(u inventory.Undrainable) bool { return u.Pod == refused.Pod }) {
			return []Clause{say(". %s cannot surge, because %s", refused.Pod.Name, refused.Why)}
		}
	}
	return nil
}
