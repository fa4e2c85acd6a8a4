package methods

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

const maxQuoteLength = 300

// findingsByText has the refusals whose text begins in a fixed way.
var findingsByText = map[string]decide.Finding{
	core.NothingCheaperText: decide.NothingCheaper, core.MinValuesText: decide.TooFewForMinValues,
	core.SpotToSpotOffText: decide.SpotToSpotOff, core.TooFewSpotTypesText: decide.TooFewSpotTypes,
}

// verdictIn reads one of core's events about a node of that pool.
func verdictIn(e events.Event, pool string) decide.Verdict {
	if strings.HasPrefix(e.Message, core.NoPlaceText) {
		return noPlace(e.Message, pool)
	}
	if match := core.NewNodes.FindStringSubmatch(e.Message); match != nil {
		count, _ := strconv.Atoi(match[1])
		return decide.Verdict{Finding: decide.NeedsSeveralNodes, Count: count}
	}
	if e.Reason != events.Unconsolidatable || strings.HasPrefix(e.Message, core.PoolPolicyText) || strings.HasSuffix(e.Message, core.BufferText) {
		return decide.Verdict{}
	}
	for text, finding := range findingsByText {
		if strings.HasPrefix(e.Message, text) {
			return decide.Verdict{Finding: finding, Quote: quote(e.Message)}
		}
	}
	return decide.Verdict{Finding: decide.NotConsolidatable, Quote: quote(e.Message)}
}

// noPlace reads the text of core's Results.NonPendingPodSchedulingErrors.
func noPlace(message, pool string) decide.Verdict {
	var v decide.Verdict
	if match := core.UnnamedPods.FindStringSubmatch(message); match != nil {
		v.Count, _ = strconv.Atoi(match[1])
		message = strings.TrimSuffix(message, match[0])
	}
	texts, errs := core.UnplacedPod.Split(message, -1)[1:], map[types.NamespacedName]string{}
	for i, match := range core.UnplacedPod.FindAllStringSubmatch(message, -1) {
		errs[types.NamespacedName{Namespace: match[1], Name: match[2]}] = texts[i]
	}
	// A pod that only waits for a booting node is not the cause while another has no place at all.
	for pod, text := range errs {
		if match := core.BootingNode.FindStringSubmatch(text); match != nil {
			v.Booting = append(v.Booting, match[1])
			delete(errs, pod)
		}
	}
	if len(errs) == 0 && len(v.Booting) > 0 {
		return decide.Verdict{Finding: decide.OnlyBootingNodes, Booting: lo.Uniq(v.Booting)}
	}
	v.Pods = slices.SortedFunc(maps.Keys(errs), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	text := errs[lo.FirstOrEmpty(v.Pods)]
	v.Count, v.Booting, v.Quote = v.Count+len(errs), nil, quote(text)
	switch {
	case slices.ContainsFunc(core.PoolAtLimits.FindAllStringSubmatch(text, -1), func(match []string) bool { return match[1] == pool }):
		v.Finding = decide.PoolAtLimits
	case core.NoMatchingNode.MatchString(text):
		v.Finding, v.NoOffering = decide.NoMatchingNode, core.NoOffering.MatchString(text)
	default:
		v.Finding = decide.NoPlaceUnknown
	}
	return v
}

// quote makes core's text the same for the same state.
func quote(text string) string {
	return lo.Ellipsis(core.PlaceholderHost.ReplaceAllString(strings.TrimSpace(text), "a new node"), maxQuoteLength)
}
