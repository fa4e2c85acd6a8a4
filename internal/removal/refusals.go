package removal

import (
	"cmp"
	"regexp"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// refusalLife outlasts the longest wait between two tries of a failing call.
const refusalLife = 90 * time.Second

// wordWithDigit matches what differs between two tries with the same cause, such as a request's ID or a port.
var wordWithDigit = regexp.MustCompile(`\S*\d\S*`)

// Verb is a kind of call that a removal needs.
type Verb int

// The verbs.
const (
	Evicting Verb = iota
	Marking
	Recording
	Removing
	Patching
	PatchingStatus
	GettingInstance
	DeletingInstance
)

// Call is one step of a removal. Its target is an object's UID, or an instance's provider ID.
type Call struct {
	Verb   Verb
	Target string
}

// refusal is the error of a call that has been failing since some time. Core only logs those.
type refusal struct {
	text  string
	since time.Time
}

// Called says how a call has ended. Err is nil if it succeeded.
type Called struct {
	Call
	Err error
}

func (c Called) applyTo(l *Ledger, now time.Time) {
	if c.Err == nil {
		delete(l.refusals, c.Call)
		return
	}
	earlier := l.refusals[c.Call].value
	l.refusals.put(c.Call, refusal{text: sameCause(earlier.text, c.Err.Error()), since: lo.CoalesceOrEmpty(earlier.since, now)}, now)
}

// sameCause keeps the earlier text for as long as the cause is the same, so that no condition is rewritten at each try.
func sameCause(earlier, latest string) string {
	if earlier != "" && wordWithDigit.ReplaceAllString(earlier, "") == wordWithDigit.ReplaceAllString(latest, "") {
		return earlier
	}
	return latest
}

// withRefusals fills in the errors of one node's removal.
func (l *Ledger) withRefusals(drain decide.Drain, n *inventory.Node) decide.Drain {
	if len(l.refusals) == 0 {
		return drain
	}
	write := l.refusalOf(string(n.Claim.UID), Marking, Removing, Patching, PatchingStatus)
	if n.Node != nil {
		write = cmp.Or(write, l.refusalOf(string(n.Node.UID), Removing, Patching))
	}
	drain.APIError, drain.APIErrorSince = write.text, write.since
	if !n.Deleting {
		return drain
	}
	drain.CloudError = l.refusalOf(n.Claim.Status.ProviderID, GettingInstance, DeletingInstance).text
	drain.PodErrors = map[types.UID]string{}
	for _, pod := range n.Pods {
		// Somebody else may have deleted a pod whose eviction was refused.
		if r := l.refusalOf(string(pod.UID), Removing, Evicting); r.text != "" && pod.DeletionTimestamp == nil {
			drain.PodErrors[pod.UID] = r.text
		}
	}
	return drain
}

// refusalOf returns the refusal of the first of the verbs that has one.
func (l *Ledger) refusalOf(target string, verbs ...Verb) refusal {
	for _, verb := range verbs {
		if r, found := l.refusals[Call{Verb: verb, Target: target}]; found {
			return r.value
		}
	}
	return refusal{}
}
