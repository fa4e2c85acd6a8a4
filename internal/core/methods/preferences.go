package methods

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

// preferenceLife is how long it is believed that a preference is, or is not, what keeps a node.
const preferenceLife = 5 * time.Minute

type preferenceCheck struct {
	at      time.Time
	verdict decide.Verdict
}

// blamePreferences refines the verdict of nodes for which core would buy another. Core takes a pod's preference for a
// requirement as long as a new node can meet it, so such a node may be nearly idle. A second simulation tells.
func (c *consolidator) blamePreferences(ctx context.Context, candidates []*coredisruption.Candidate) {
	uid, now := candidates[0].NodeClaim.UID, c.Clock.Now()
	needsNewNode := []decide.Finding{decide.NothingCheaper, decide.NeedsSeveralNodes, decide.SpotToSpotOff, decide.TooFewSpotTypes, decide.TooFewForMinValues}
	if !slices.Contains(needsNewNode, c.consolidationVerdicts.get(uid).Finding) {
		return
	}
	if last, known := c.preferences[uid]; !known || now.Sub(last.at) > preferenceLife {
		c.preferences[uid] = preferenceCheck{at: now, verdict: c.withoutPreferences(ctx, candidates)}
	}
	if verdict := c.preferences[uid].verdict; verdict.Keeps() {
		c.consolidationVerdicts.putAll(candidates, verdict)
	}
}

// withoutPreferences returns a verdict only if the pods would fit on the other nodes without them.
func (c *consolidator) withoutPreferences(ctx context.Context, candidates []*coredisruption.Candidate) decide.Verdict {
	verdict := decide.Verdict{Finding: decide.PreferenceUnmet}
	var kinds []string
	for _, candidate := range candidates {
		for _, pod := range lo.FromPtr(c.nodes[candidate.NodeClaim.UID]).Movable {
			if own := preferencesOf(pod); len(own) > 0 {
				kinds, verdict.Pods = append(kinds, own...), append(verdict.Pods, client.ObjectKeyFromObject(pod))
			}
		}
	}
	if len(kinds) == 0 || coreoptions.FromContext(ctx).PreferencePolicy == coreoptions.PreferencePolicyIgnore {
		return decide.Verdict{}
	}
	// After an error core's own verdict stands.
	results, err := c.simulate(ctx, candidates, scheduling.IsConsolidationSimulation, scheduling.IgnorePreferences)
	if err != nil || !results.AllNonPendingPodsScheduled() || len(results.NewNodeClaims) > 0 {
		return decide.Verdict{}
	}
	slices.Sort(kinds)
	verdict.Quote = strings.Join(slices.Compact(kinds), " and ")
	return verdict
}

func preferencesOf(pod *corev1.Pod) []string {
	var kinds []string
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.ScheduleAnyway {
			kinds = append(kinds, "preference for a ScheduleAnyway spread over "+spread.TopologyKey)
		}
	}
	affinity := lo.FromPtr(pod.Spec.Affinity)
	for kind, terms := range map[string]int{
		"preferred pod anti-affinity": len(lo.FromPtr(affinity.PodAntiAffinity).PreferredDuringSchedulingIgnoredDuringExecution),
		"preferred pod affinity":      len(lo.FromPtr(affinity.PodAffinity).PreferredDuringSchedulingIgnoredDuringExecution),
		"preferred node affinity":     len(lo.FromPtr(affinity.NodeAffinity).PreferredDuringSchedulingIgnoredDuringExecution),
	} {
		if terms > 0 {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
