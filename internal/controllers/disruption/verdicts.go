package disruption

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	core "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/blockers"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Verdicts keeps what the last simulation of each NodeClaim found. The zero value is ready for use.
type Verdicts struct {
	consolidation, drift verdictBook
}

// Of returns a NodeClaim's verdicts.
func (v *Verdicts) Of(uid types.UID) (consolidation, drift blockers.Verdict) {
	return v.consolidation.get(uid), v.drift.get(uid)
}

func (v *Verdicts) forgetGone(inv *inventory.Inventory) {
	present := lo.SliceToMap(inv.Nodes, func(n *inventory.Node) (types.UID, bool) { return n.Claim.UID, true })
	for _, book := range []*verdictBook{&v.consolidation, &v.drift} {
		book.mu.Lock()
		maps.DeleteFunc(book.entries, func(uid types.UID, _ entry) bool { return !present[uid] })
		book.mu.Unlock()
	}
}

type verdictBook struct {
	mu      sync.Mutex
	entries map[types.UID]entry
	writes  int
}

type entry struct {
	verdict blockers.Verdict
	write   int
}

func (b *verdictBook) get(uid types.UID) blockers.Verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[uid].verdict
}

func (b *verdictBook) put(uid types.UID, verdict blockers.Verdict) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entries == nil {
		b.entries = map[types.UID]entry{}
	}
	b.writes++
	b.entries[uid] = entry{verdict: verdict, write: b.writes}
}

func (b *verdictBook) putAll(candidates []*core.Candidate, verdict blockers.Verdict) {
	for _, c := range candidates {
		b.put(c.NodeClaim.UID, verdict)
	}
}

// watch returns a test of whether a NodeClaim has had a verdict since this call.
func (b *verdictBook) watch() func(types.UID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.writes
	return func(uid types.UID) bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.entries[uid].write > before
	}
}

// listener takes verdicts from the events of a method. Core gives them nowhere else.
type listener struct {
	events.Recorder
	book *verdictBook
}

func (l listener) Publish(all ...events.Event) {
	for _, e := range all {
		claim, ok := e.InvolvedObject.(*v1.NodeClaim)
		if ok && (e.Reason == events.Unconsolidatable || e.Reason == events.DisruptionBlocked) {
			if verdict := verdictIn(e); verdict.Reason != "" {
				l.book.put(claim.UID, verdict)
			}
		}
	}
	l.Recorder.Publish(all...)
}

var (
	unplacedPod = regexp.MustCompile(`([-a-z0-9]+)/([-a-z0-9.]+) => `)
	unnamedPods = regexp.MustCompile(` and (\d+) other\(s\)$`)
	newNodes    = regexp.MustCompile(`^Can't remove without creating (\d+) `)
)

func verdictIn(e events.Event) blockers.Verdict {
	if strings.HasPrefix(e.Message, "Not all pods would schedule") {
		return noPlace(e.Message)
	}
	if match := newNodes.FindStringSubmatch(e.Message); match != nil {
		count, _ := strconv.Atoi(match[1])
		return needsNodes(count)
	}
	switch {
	// The pool's policy and buffers have rules of their own.
	case e.Reason != events.Unconsolidatable || strings.HasPrefix(e.Message, "NodePool ") || strings.HasSuffix(e.Message, "has buffer pods"):
		return blockers.Verdict{}
	case strings.HasPrefix(e.Message, "Can't replace with a cheaper node"):
		return nothingCheaper
	case strings.HasPrefix(e.Message, "Filtering by price"):
		return blockers.Verdict{Reason: apis.ReasonNoCheaperReplacement, Detail: "Too few cheaper instance types meet the NodePool's minValues"}
	default:
		return blockers.Verdict{Reason: apis.ReasonNoCheaperReplacement, Detail: e.Message}
	}
}

// noPlace takes only the pods from core's text. Its errors, and which pods it names of many, come in map order.
func noPlace(message string) blockers.Verdict {
	pods := lo.Map(unplacedPod.FindAllStringSubmatch(message, -1), func(match []string, _ int) types.NamespacedName {
		return types.NamespacedName{Namespace: match[1], Name: match[2]}
	})
	verdict := blockers.Verdict{Reason: apis.ReasonNoPlaceToMovePods, Pods: pods, Unplaced: len(pods)}
	if match := unnamedPods.FindStringSubmatch(message); match != nil && match[1] != "0" {
		unnamed, _ := strconv.Atoi(match[1])
		verdict.Pods, verdict.Unplaced = nil, len(pods)+unnamed
	}
	return verdict
}

func needsNodes(count int) blockers.Verdict {
	return blockers.Verdict{Reason: apis.ReasonNoCheaperReplacement, Detail: fmt.Sprintf("The pods would need %d new nodes, and consolidation launches only one", count)}
}

var (
	canGo          = blockers.Verdict{Reason: apis.ReasonEligible}
	nothingCheaper = blockers.Verdict{Reason: apis.ReasonNoCheaperReplacement, Detail: "The pods do not all fit on other nodes, and no cheaper node would hold them"}
	savesTooLittle = blockers.Verdict{Reason: apis.ReasonSavingsBelowThreshold, Detail: "Under the Balanced policy, the saving is not worth the disruption"}
	failed         = blockers.Verdict{Reason: apis.ReasonUnexpectedError, Detail: "The simulation of the node's removal failed"}
)
