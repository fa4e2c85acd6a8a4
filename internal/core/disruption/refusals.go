package disruption

import (
	"cmp"
	"maps"
	"regexp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// refusalLife outlasts the longest wait between two tries of a failing call.
const refusalLife = 90 * time.Second

// wordWithDigit matches what differs between two tries with the same cause, such as a request's ID or a port.
var wordWithDigit = regexp.MustCompile(`\S*\d\S*`)

type verb int

const (
	evicting verb = iota
	marking
	deleting
	patching
	patchingStatus
	gettingInstance
	deletingInstance
)

// call is one step of a removal. Its target is an object's UID, or an instance's provider ID.
type call struct {
	verb   verb
	target string
}

type refusal struct {
	text        string
	first, last time.Time
}

// refusalBook keeps the errors of the calls that are failing. Core only logs them.
type refusalBook struct {
	mu       sync.Mutex
	refusals map[call]refusal
}

// note keeps the first text for as long as the cause is the same, so that the condition is not rewritten at each try.
func (b *refusalBook) note(c call, err error, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil {
		delete(b.refusals, c)
		return
	}
	r, known := b.refusals[c]
	if !known {
		r.first = now
	}
	if !known || wordWithDigit.ReplaceAllString(r.text, "") != wordWithDigit.ReplaceAllString(err.Error(), "") {
		r.text = err.Error()
	}
	r.last = now
	if b.refusals == nil {
		b.refusals = map[call]refusal{}
	}
	b.refusals[c] = r
}

// current returns a copy, and forgets the calls that are no longer tried.
func (b *refusalBook) current(now time.Time) refusals {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.refusals, func(_ call, r refusal) bool { return now.Sub(r.last) > refusalLife })
	return maps.Clone(b.refusals)
}

type refusals map[call]refusal

// addTo fills in the errors of one node's removal.
func (all refusals) addTo(drain decide.Drain, n *inventory.Node) decide.Drain {
	if len(all) == 0 {
		return drain
	}
	write := all.of(string(n.Claim.UID), marking, deleting, patching, patchingStatus)
	if n.Node != nil {
		write = cmp.Or(write, all.of(string(n.Node.UID), deleting, patching))
	}
	drain.APIError, drain.APIErrorSince = write.text, write.first
	if !n.Deleting {
		return drain
	}
	drain.CloudError, drain.PodErrors = all.of(n.Claim.Status.ProviderID, gettingInstance, deletingInstance).text, map[types.UID]string{}
	for _, pod := range n.Pods {
		// Somebody else may have deleted a pod whose eviction was refused.
		if r := all.of(string(pod.UID), deleting, evicting); r.text != "" && pod.DeletionTimestamp == nil {
			drain.PodErrors[pod.UID] = r.text
		}
	}
	return drain
}

// of returns the refusal of the first of the verbs that has one.
func (all refusals) of(target string, verbs ...verb) refusal {
	for _, v := range verbs {
		if r, found := all[call{verb: v, target: target}]; found {
			return r
		}
	}
	return refusal{}
}
