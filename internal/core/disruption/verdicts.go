package disruption

import (
	"maps"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
)

// verdictBook keeps what the last simulation of each NodeClaim found. The zero value is ready for use.
type verdictBook struct {
	mu      sync.Mutex
	entries map[types.UID]entry
	writes  int
}

type entry struct {
	verdict decide.Verdict
	write   int
}

func (b *verdictBook) get(uid types.UID) decide.Verdict {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[uid].verdict
}

func (b *verdictBook) put(uid types.UID, verdict decide.Verdict) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entries == nil {
		b.entries = map[types.UID]entry{}
	}
	// Of many pods core names a few by chance, and the message must not change with each simulation.
	if old := b.entries[uid].verdict; old.Finding == verdict.Finding && old.Count == verdict.Count && old.Count > len(old.Pods) {
		verdict.Quote = old.Quote
	}
	b.writes++
	b.entries[uid] = entry{verdict: verdict, write: b.writes}
}

func (b *verdictBook) putAll(candidates []*coredisruption.Candidate, verdict decide.Verdict) {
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

func (b *verdictBook) keepOnly(present map[types.UID]decide.ObservedNode) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.entries, func(uid types.UID, _ entry) bool { return !lo.HasKey(present, uid) })
}

// recorder takes verdicts from the events of a method. Core gives them nowhere else.
func (b *verdictBook) recorder(inner events.Recorder) events.Recorder {
	return listener{Recorder: inner, hear: func(e events.Event) {
		if claim, ok := e.InvolvedObject.(*v1.NodeClaim); ok && (e.Reason == events.Unconsolidatable || e.Reason == events.DisruptionBlocked) {
			if verdict := verdictIn(e, claim.Labels[v1.NodePoolLabelKey]); verdict.Finding != decide.NotAsked {
				b.put(claim.UID, verdict)
			}
		}
	}}
}

var (
	canGo          = decide.Verdict{Finding: decide.CanGo}
	nothingCheaper = decide.Verdict{Finding: decide.NothingCheaper}
	savesTooLittle = decide.Verdict{Finding: decide.SavesTooLittle}
	failed         = decide.Verdict{Finding: decide.SimulationFailed}
)
