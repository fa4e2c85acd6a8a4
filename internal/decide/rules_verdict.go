package decide

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rules here pass on what core answered when it was last asked to remove the unit.

const (
	readLog          WayOut = "Mend the error that the controller's log gives for the simulation."
	mendNodeClass    WayOut = "Mend the NodePool's NodeClass or NodeOverlays. Their conditions and the controller's log give the cause."
	raisePoolLimits  WayOut = "Raise the NodePool's limits by at least one node's worth."
	loosenPods       WayOut = "Let a NodePool launch a node that the pods can use, or loosen what they ask for."
	finishOtherDrain WayOut = "Let that pod leave its node, or give it a place to go. Nothing about this node has to change."
	allowCheaper     WayOut = "Allow a cheaper instance type that holds the pods, or make room on nodes that they may run on."
	allowOneNode     WayOut = "Allow an instance type that holds all the pods and costs less, or make room on nodes that they may run on."
	dropPreference   WayOut = "Remove the preference from the pods, or run Karpenter with --preference-policy=Ignore."
	enableSpotToSpot WayOut = "Turn on Karpenter's SpotToSpotConsolidation feature gate."
	allowMoreSpot    WayOut = "Let the NodePool use at least 15 instance types that are cheaper than this node."
	lowerMinValues   WayOut = "Lower minValues in the NodePool's requirements."
	allowNewNode     WayOut = "Let the NodePool launch a node, for instance by raising its limits. Lowering the floor frees the node too, and leaves the pool smaller."
	leaveBalanced    WayOut = "Use WhenEmptyOrUnderutilized, or lower the pods' disruption-cost; on Karpenter v1.14, their pod-deletion-cost."
)

// verdictOn returns core's last answer about a route, unless what it blamed has since changed.
func (c *cycle) verdictOn(r *route) Verdict {
	if !r.method.is(byAnyDrift | ByConsolidation) {
		return Verdict{}
	}
	of := func(n *inventory.Node) Verdict {
		observed := c.observed.Nodes[n.Claim.UID]
		return lo.Ternary(r.method == ByConsolidation, observed.Consolidation, observed.Drift)
	}
	v := of(r.nodes[0])
	groupChanged := slices.ContainsFunc(r.nodes, func(n *inventory.Node) bool { return of(n).Finding != v.Finding })
	booted := v.Finding == OnlyBootingNodes && len(c.stillBooting(v)) == 0
	podsLeft := v.Finding != OnlyBootingNodes && len(v.Pods) > 0 && len(ownPods(r, v))+len(c.podsElsewhere(v)) == 0
	if groupChanged || booted || podsLeft || inventory.Passed(v.Until, c.inv.Now) {
		return Verdict{}
	}
	return v
}

func (c *cycle) stillBooting(v Verdict) []*inventory.Node {
	return lo.FilterMap(v.Booting, func(name string, _ int) (*inventory.Node, bool) {
		n := c.byClaimName()[name]
		return n, n != nil && !n.Initialized
	})
}

// ownPods returns the pods that the verdict names and that run on the unit.
func ownPods(r *route, v Verdict) []*corev1.Pod {
	var own []*corev1.Pod
	for _, n := range r.nodes {
		own = append(own, lo.Filter(podsToMove(n), func(pod *corev1.Pod, _ int) bool { return slices.Contains(v.Pods, nameOf(pod)) })...)
	}
	return own
}

// podsElsewhere returns the pods that the verdict names and that run on leaving nodes, which every simulation has to
// place too.
func (c *cycle) podsElsewhere(v Verdict) []types.NamespacedName {
	return lo.Filter(v.Pods, func(name types.NamespacedName, _ int) bool { return c.leavingPods()[name] != nil })
}

func podsOfLeavingNodes(inv *inventory.Inventory) map[types.NamespacedName]*inventory.Node {
	hosts := map[types.NamespacedName]*inventory.Node{}
	for _, n := range inv.Nodes {
		if n.Leaving() {
			for _, pod := range podsToMove(n) {
				hosts[nameOf(pod)] = n
			}
		}
	}
	return hosts
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// noInstanceTypes reports a pool for which the provider lists nothing. The blocker is advisory, so that the node goes
// as soon as core takes it again.
func noInstanceTypes(s subject) []Blocker {
	if !s.observed().NoInstanceTypes {
		return nil
	}
	return []Blocker{s.byPool(
		Blocker{Reason: apis.ReasonUnexpectedError, Brief: "no instance types", WayOut: mendNodeClass, Advisory: true, Observed: true},
		say("Karpenter disrupts no node of NodePool %s, because the cloud provider lists no instance type for it", s.Pool.Name))}
}

func coreRefuses(s subject) []Blocker {
	v := s.route.verdict
	// Core is asked only about units that nothing else keeps, so any other unit's verdict is an old one.
	if !v.Keeps() || len(s.route.stuck) > 0 || s.route.withheld && s.method == ByStaticDrift {
		return nil
	}
	if s.route.refusal == nil {
		s.route.refusal = new(s.refusal(v))
	}
	return []Blocker{*s.route.refusal}
}

func (s subject) refusal(v Verdict) Blocker {
	var b Blocker
	failure := s.cycle.observed.Failures[PoolMethod{Pool: s.Pool.Name, Method: s.method}]
	switch cause, unready := s.Pool.NodeClassUnready(); {
	case unready && s.needsNewNode(v):
		b = s.nodeClassUnready(cause)
	case v.NoOffering && failure.Error != "" && s.needsNewNode(v):
		b = offeringWithdrawn(s, failure)
	case v.Finding == NoReplacementForFloor:
		b = s.byPool(Blocker{Reason: apis.ReasonReplacementFailing, Brief: "none can be launched for the floor", WayOut: allowNewNode},
			say("A floor of NodePool %s needs the node, and no replacement can be launched. Karpenter says: %s", s.Pool.Name, v.Quote))
	case v.Finding == BackedOff:
		b = s.byPool(Blocker{Reason: apis.ReasonReplacementFailing, Brief: "Karpenter backs off", Until: v.Until},
			say("Replacements for NodePool %s have failed or been given up, and under NodePoolDriftBackoff Karpenter tries no other until %s", s.Pool.Name, words.Time(v.Until)))
	case v.Finding == OnlyBootingNodes && v.ForFloor:
		b = awaiting(s.cycle.stillBooting(v), "A floor needs the node, and no replacement is launched while another new node is still starting: ")
	case v.Finding == OnlyBootingNodes:
		b = awaiting(s.cycle.stillBooting(v), "The pods would move to a node that is still starting, and Karpenter waits until it is ready: ")
	case v.Finding == PoolAtLimits || v.Finding == NoMatchingNode || v.Finding == NoPlaceUnknown:
		b = s.noPlace(v)
	case v.Finding == PreferenceUnmet:
		pods := podObjects(ownPods(s.route, v))
		b = Blocker{
			Reason: apis.ReasonNoCheaperReplacement, Brief: v.Quote, Objects: pods, WayOut: dropPreference, Routine: true,
			Sentence: []Clause{say("The pods would fit on other nodes, but Karpenter honors the %s of ", v.Quote).naming(pods)},
		}
	default:
		b = plainRefusal(v)
	}
	b.Observed = true
	return b
}

// needsNewNode reports whether the verdict could be different if the unit's own pool could launch a node.
func (s subject) needsNewNode(v Verdict) bool {
	switch v.Finding {
	case OnlyBootingNodes, PreferenceUnmet:
		return false
	case PoolAtLimits, NoMatchingNode, NoPlaceUnknown:
		return len(ownPods(s.route, v)) > 0
	default:
		return true
	}
}

// nodeClassUnready stands in for core's verdict. Core leaves such a pool out of a simulation without a word, and so
// blames whatever keeps the other pools from taking the pods.
func (s subject) nodeClassUnready(cause string) Blocker {
	ref := s.Pool.Spec.Template.Spec.NodeClassRef
	class := Object{Kind: ref.Kind, Object: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: ref.Name}}}
	return Blocker{
		Reason: apis.ReasonNoPlaceToMovePods, Brief: fmt.Sprintf("%s %s is not Ready", ref.Kind, ref.Name), Objects: []Object{class}, WayOut: mendNodeClass,
		Sentence: []Clause{say("NodePool %s can launch no replacement, because its %s %s is not Ready: %s", s.Pool.Name, ref.Kind, ref.Name, quote(cause))},
	}
}

func (s subject) noPlace(v Verdict) Blocker {
	own := podObjects(ownPods(s.route, v))
	if len(own) == 0 {
		elsewhere := s.cycle.podsElsewhere(v)
		pods := podsNamed(elsewhere)
		hosts := nodeObjects(lo.Map(elsewhere, func(name types.NamespacedName, _ int) *inventory.Node { return s.cycle.leavingPods()[name] }))
		return Blocker{
			Reason: apis.ReasonNoPlaceToMovePods, Brief: firstOf(pods) + " on draining " + firstOf(hosts), Objects: slices.Concat(pods, hosts), WayOut: finishOtherDrain,
			Sentence: []Clause{
				say("Karpenter moves no more pods while one that is on another node has no place to go: ").naming(pods), say(", on draining ").naming(hosts),
			},
		}
	}
	b := Blocker{
		Reason: apis.ReasonNoPlaceToMovePods, Brief: firstOf(own), Objects: own, Routine: true,
		Sentence: []Clause{say("There is no other place for ").naming(own)},
	}
	if v.Count > len(v.Pods) {
		b.Brief, b.Objects = words.Count(v.Count, "pod"), nil
		b.Sentence = []Clause{say("There is no other place for %s", b.Brief)}
	}
	if v.Finding == PoolAtLimits {
		b.Brief += ", at the NodePool's limits"
		b.WayOut, b.Sentence = raisePoolLimits, append(b.Sentence, say(", because the limits of NodePool %s leave no room for a new node", s.Pool.Name))
		return b
	}
	b.WayOut, b.Sentence = lo.Ternary(v.Finding == NoMatchingNode, loosenPods, ""), append(b.Sentence, say(". Karpenter says: %s", v.Quote))
	return b
}

// plainRefusal returns the blocker for a finding that names no object.
func plainRefusal(v Verdict) Blocker {
	b := Blocker{Reason: apis.ReasonNoCheaperReplacement, Routine: true}
	switch v.Finding {
	case NothingCheaper:
		b.Brief, b.WayOut = "The pods do not all fit on other nodes, and no cheaper node would hold them", allowCheaper
	case NeedsSeveralNodes:
		b.Brief, b.WayOut = fmt.Sprintf("The pods would need %d new nodes, and consolidation launches only one", v.Count), allowOneNode
	case SpotToSpotOff:
		b.Brief, b.WayOut = "The pods need a new node, and Karpenter replaces no spot node with another while SpotToSpotConsolidation is off", enableSpotToSpot
	case TooFewSpotTypes:
		b.Brief, b.WayOut = "Karpenter says: "+v.Quote, allowMoreSpot
	case TooFewForMinValues:
		b.Brief, b.WayOut = "Too few cheaper instance types meet the NodePool's minValues", lowerMinValues
	case SavesTooLittle:
		b.Reason, b.Brief, b.WayOut = apis.ReasonSavingsBelowThreshold, "Under the Balanced policy, the saving is not worth the disruption", leaveBalanced
	case SimulationFailed:
		b = Blocker{Reason: apis.ReasonUnexpectedError, Brief: "The simulation of the node's removal failed", WayOut: readLog}
	case NoStaticReplacement:
		b = Blocker{Reason: apis.ReasonNodeLimitReached, Brief: "The NodePool cannot launch a replacement now: " + v.Quote}
	default:
		b.Brief = "Karpenter says: " + v.Quote
	}
	b.Sentence = []Clause{{Words: b.Brief}}
	return b
}
