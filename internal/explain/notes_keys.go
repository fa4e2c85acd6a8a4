package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	keyPrefix = coreapis.Group + "/"
	// maxEdits lets two letters be swapped.
	maxEdits = 2
)

// kindsByKey has the annotations that users set, and the kinds of object on which each is read.
var kindsByKey = map[string][]string{
	v1.DoNotDisruptAnnotationKey:             {"Pod", "Node", "NodeClaim"},
	apis.DeprovisioningPriorityAnnotationKey: {"NodeClaim", "Node"},
	apis.RemoveAnnotationKey:                 {"NodeClaim", "Node"},
	apis.SafeToEvictAnnotationKey:            {"Pod"},
	apis.SkipRescheduleAnnotationKey:         {"Pod"},
	apis.JobsRunToCompletionAnnotationKey:    {"NodePool"},
	apis.MaxCompletionWaitAnnotationKey:      {"NodePool"},
	apis.AtomicScaleDownAnnotationKey:        {"NodePool"},
	apis.AtomicGroupLabelAnnotationKey:       {"NodePool"},
	apis.MinNodesAnnotationKey:               {"NodePool"},
	apis.MinResourcesAnnotationKey:           {"NodePool"},
	apis.ReplaceAnnotationKey:                {"NodeClaim", "Node"},
	apis.ReplaceAfterAnnotationKey:           {"NodePool"},
	apis.RolloutDomainLabelAnnotationKey:     {"NodePool"},
	apis.RolloutPauseAnnotationKey:           {"NodePool"},
	apis.RolloutWindowAnnotationKey:          {"NodePool"},
	apis.ConsolidationWindowAnnotationKey:    {"NodePool"},
	apis.MaxRemovalRateAnnotationKey:         {"NodePool"},
	apis.DrainPastBusyPDBsAnnotationKey:      {"NodePool"},
	apis.OpensOnDrainAnnotationKey:           {"PodDisruptionBudget"},
	apis.SurgeAnnotationKey:                  {"Pod"},
	apis.SurgeSingleReplicasAnnotationKey:    {"NodePool"},
	apis.MaxSurgeWaitAnnotationKey:           {"NodePool"},
}

var (
	// retiredKeys are those that Karpenter read before v1.
	retiredKeys = sets.New(keyPrefix+"do-not-evict", keyPrefix+"do-not-consolidate")
	// commonKeys are on so many objects that a search for a similar key would slow a large cluster's answer down.
	commonKeys = sets.New(
		v1.NodePoolHashAnnotationKey, v1.NodePoolHashVersionAnnotationKey, v1.NodeClaimMinValuesRelaxedAnnotationKey, core.DisruptionCostKey,
		apis.AutoscalerSafeToEvictAnnotationKey, apis.AutoscalerSkipRescheduleAnnotationKey,
		keyPrefix+apis.UnremovableReasonAnnotationName, keyPrefix+apis.UnremovableDescriptionAnnotationName, keyPrefix+apis.UnremovableTimestampAnnotationName,
	).Insert(marks.OnNodePools...).Insert(marks.OnNodeClaims...).Insert(marks.FenceAnnotationKey, marks.CompanionHoldAnnotationKey, marks.SurgeReleasedAnnotationKey, marks.NodeRankAnnotationKey)
	speller = newSpeller()
)

// mistakes finds the keys on an object that look like a request, and that nothing reads.
func mistakes(reader keys.Reader, object decide.Object) []string {
	found := reader.Ignored(object.GetAnnotations())
	// Correcting a key that has no effect in this cluster would change nothing.
	add := func(meant, message string) {
		if message != "" && (reader.Reads(meant) || meant == v1.DoNotDisruptAnnotationKey) {
			found = append(found, message)
		}
	}
	annotations := object.GetAnnotations()
	for key := range object.GetLabels() {
		if strings.HasPrefix(key, keyPrefix) && kindsByKey[key] != nil && !lo.HasKey(annotations, key) {
			add(key, key+" is a label, but is read only as an annotation")
		}
	}
	for key, value := range annotations {
		switch kinds := kindsByKey[key]; {
		case kinds != nil && !slices.Contains(kinds, object.Kind):
			add(key, fmt.Sprintf("%s is read only on a %s", key, strings.Join(kinds, " or a ")))
		case key == v1.DoNotDisruptAnnotationKey:
			add(key, unusableDoNotDisrupt(object.Kind, value))
		case kinds != nil || commonKeys.Has(key):
		case retiredKeys.Has(key):
			if !lo.HasKey(annotations, v1.DoNotDisruptAnnotationKey) {
				add(v1.DoNotDisruptAnnotationKey, fmt.Sprintf(`%s has had no effect since Karpenter v1; use %s: "true"`, key, v1.DoNotDisruptAnnotationKey))
			}
		default:
			if meant := similarKey(key); meant != "" {
				add(meant, fmt.Sprintf("%s is unknown and has no effect; the known key is %s", key, meant))
			}
		}
	}
	slices.Sort(found)
	return found
}

// unusableDoNotDisrupt warns of a value that protects nothing, and is empty for any other. Core reads this key, and
// forgives no other spelling.
func unusableDoNotDisrupt(kind, value string) string {
	if is, ok := keys.Word(value); value == "true" || ok && !is {
		return ""
	}
	want := `exactly "true"`
	if kind == "Pod" {
		if period, err := time.ParseDuration(value); err == nil && period > 0 {
			return ""
		}
		want += `, or a duration such as "30m"`
	}
	return keys.Problem{Key: v1.DoNotDisruptAnnotationKey, Value: value, Want: want, Effect: "it protects nothing"}.String()
}

// similarKey returns the key that was probably meant, if either the prefix or the name is right.
func similarKey(key string) string {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		prefix, name = "", key
	}
	if prefix != coreapis.Group && kindsByKey[keyPrefix+name] == nil {
		return ""
	}
	if prefix == "" || prefix != coreapis.Group && strings.HasPrefix(prefix, "karpenter.") {
		return keyPrefix + name
	}
	return lo.FirstOrEmpty(speller.SuggestionsFor(key))
}

// newSpeller makes each key a subcommand, which is the only way to cobra's Levenshtein distance. It also suggests the
// keys that begin with what was typed.
func newSpeller() *cobra.Command {
	root := &cobra.Command{SuggestionsMinimumDistance: maxEdits}
	for _, key := range sets.List(sets.KeySet(kindsByKey)) {
		root.AddCommand(&cobra.Command{Use: key, Run: func(*cobra.Command, []string) {}})
	}
	return root
}
