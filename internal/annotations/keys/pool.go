package keys

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Pool is what a NodePool's annotations ask for. An unusable value counts as the one that keeps the most nodes.
type Pool struct {
	JobsRunToCompletion bool
	// AnyOwner widens JobsRunToCompletion to every pod whose restartPolicy is not Always.
	AnyOwner bool
	// MaxCompletionWait is nil where it is not set, and holds no duration for "Never".
	MaxCompletionWait *v1.NillableDuration

	Atomic     bool
	GroupLabel string
	// GroupsUnknown means that a key for groups is unusable, so that any node might belong to one.
	GroupsUnknown bool

	MinNodes     int
	MinResources corev1.ResourceList
	// FloorsUnknown means that a floor is unusable, so that the pool might be at it.
	FloorsUnknown bool

	Rollout Rollout
	Brakes  Brakes
	Surge   Surge

	Problems []Problem
}

// Grouped reports whether the pool asks for groups.
func (p Pool) Grouped() bool { return p.Atomic || p.GroupLabel != "" || p.GroupsUnknown }

// HasFloors reports whether the pool asks for a floor.
func (p Pool) HasFloors() bool { return p.MinNodes > 0 || len(p.MinResources) > 0 || p.FloorsUnknown }

// ForDrains returns, as annotations, the keys that still matter once the pool has been deleted and its nodes drain.
func (p Pool) ForDrains() map[string]string {
	annotations := map[string]string{}
	if p.JobsRunToCompletion {
		annotations[apis.JobsRunToCompletionAnnotationKey] = lo.Ternary(p.AnyOwner, apis.AnyOwner, "true")
	}
	if wait := p.MaxCompletionWait; wait != nil {
		annotations[apis.MaxCompletionWaitAnnotationKey] = v1.Never
		if limit := wait.Duration; limit != nil {
			annotations[apis.MaxCompletionWaitAnnotationKey] = limit.String()
		}
	}
	return annotations
}

// Pool reads the annotations of a NodePool.
func (r Reader) Pool(annotations map[string]string) Pool {
	var p Pool
	for _, key := range poolKeys {
		if value, present := annotations[key.name]; present && r.Reads(key.name) && !key.read(&p, value) {
			p.Problems = append(p.Problems, Problem{Key: key.name, Value: value, Want: key.want, Effect: key.effect})
		}
	}
	return p
}

const (
	keepsAll      = "the pool gives up no node by scale-down, emptiness, consolidation or drift"
	keepsUnneeded = "the pool gives up no node by emptiness or consolidation"
)

type poolKey struct {
	name, want, effect string
	// read stores the value, or the safe one, and reports whether the value was usable.
	read func(*Pool, string) bool
}

var poolKeys = slices.Concat(scaleDownKeys, rolloutKeys, brakeKeys, surgeKeys)

var scaleDownKeys = []poolKey{
	{
		name: apis.JobsRunToCompletionAnnotationKey, want: `"true", "any-owner" or "false"`, effect: `it counts as "any-owner"`,
		read: func(p *Pool, value string) bool {
			on, ok := Word(value)
			p.JobsRunToCompletion, p.AnyOwner = on || !ok, !ok
			return ok || normalize(value) == apis.AnyOwner
		},
	},
	{
		name: apis.MaxCompletionWaitAnnotationKey, want: `a duration such as "90m" or "48h", or "Never"`, effect: `it counts as "Never"`,
		read: func(p *Pool, value string) bool {
			p.MaxCompletionWait = &v1.NillableDuration{}
			var wait time.Duration
			if readDuration(value, 0, &wait) {
				p.MaxCompletionWait.Duration = &wait
				return true
			}
			return normalize(value) == "never"
		},
	},
	{
		name: apis.AtomicScaleDownAnnotationKey, want: wantWord, effect: keepsAll,
		read: func(p *Pool, value string) (ok bool) {
			p.Atomic, ok = Word(value)
			p.GroupsUnknown = p.GroupsUnknown || !ok
			return ok
		},
	},
	{
		name: apis.AtomicGroupLabelAnnotationKey, want: `a label key such as "example.com/rack"`, effect: keepsAll,
		read: func(p *Pool, value string) bool {
			ok := readLabelKey(value, &p.GroupLabel)
			p.GroupsUnknown = p.GroupsUnknown || !ok
			return ok
		},
	},
	{
		name: apis.MinNodesAnnotationKey, want: `a whole number that is not negative, such as "3"`, effect: keepsUnneeded,
		read: func(p *Pool, value string) bool {
			floor, err := strconv.ParseUint(normalize(value), 10, 31)
			if err != nil {
				p.FloorsUnknown = true
				return false
			}
			p.MinNodes = int(floor)
			return true
		},
	},
	{
		name: apis.MinResourcesAnnotationKey, want: `a list of amounts such as "cpu=64,memory=256Gi"`, effect: keepsUnneeded,
		read: func(p *Pool, value string) bool {
			p.MinResources = readResources(value)
			p.FloorsUnknown = p.FloorsUnknown || p.MinResources == nil
			return p.MinResources != nil
		},
	},
}

func readLabelKey(value string, into *string) bool {
	if value = strings.TrimSpace(value); len(content.IsLabelKey(value)) > 0 {
		return false
	}
	*into = value
	return true
}

// sensibleAmount keeps an amount such as 1e999999999 from the parser, which would take minutes over it.
var sensibleAmount = regexp.MustCompile(`^\+?[0-9.]{1,30}([a-zA-Z]{0,2}|[eE][0-9]{1,2})$`)

// readResources returns nil unless every entry is usable. A misspelled name would make a floor that holds nothing.
func readResources(value string) corev1.ResourceList {
	floors := corev1.ResourceList{}
	for entry := range strings.SplitSeq(value, ",") {
		word, amount, _ := strings.Cut(entry, "=")
		name, amount := strings.TrimSpace(word), strings.TrimSpace(amount)
		if !strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) {
			if name = strings.ToLower(name); !v1.WellKnownResources.Has(corev1.ResourceName(name)) {
				return nil
			}
		}
		if _, repeated := floors[corev1.ResourceName(name)]; repeated || len(content.IsLabelKey(name)) > 0 || !sensibleAmount.MatchString(amount) {
			return nil
		}
		floor, err := resource.ParseQuantity(amount)
		if err != nil {
			return nil
		}
		floors[corev1.ResourceName(name)] = floor
	}
	return floors
}
