package methods

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/core/observe"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// verdicts keeps what one method's last simulation of each NodeClaim found, and passes each on to the engine. Only the
// goroutine of core's loop uses it.
type verdicts struct {
	method  decide.Method
	engine  *engine.Engine
	entries map[types.UID]entry
	writes  int
}

type entry struct {
	verdict decide.Verdict
	write   int
}

func newVerdicts(method decide.Method, engine *engine.Engine) *verdicts {
	return &verdicts{method: method, engine: engine, entries: map[types.UID]entry{}}
}

func (v *verdicts) get(uid types.UID) decide.Verdict { return v.entries[uid].verdict }

func (v *verdicts) put(uid types.UID, verdict decide.Verdict) {
	// Of many pods core names a few by chance, and the message must not change with each simulation.
	if old := v.get(uid); old.Finding == verdict.Finding && old.Count == verdict.Count && old.Count > len(old.Pods) {
		verdict.Quote = old.Quote
	}
	v.writes++
	v.entries[uid] = entry{verdict: verdict, write: v.writes}
	v.engine.Report(removal.Simulated{Method: v.method, Claim: uid, Verdict: verdict})
}

func (v *verdicts) putAll(candidates []*coredisruption.Candidate, verdict decide.Verdict) {
	for _, c := range candidates {
		v.put(c.NodeClaim.UID, verdict)
	}
}

// watch returns a test of whether a NodeClaim has had a verdict since this call.
func (v *verdicts) watch() func(types.UID) bool {
	before := v.writes
	return func(uid types.UID) bool { return v.entries[uid].write > before }
}

// forgetGone drops the verdicts on the NodeClaims that the decisions do not have.
func (v *verdicts) forgetGone(decisions *decide.Decisions) {
	maps.DeleteFunc(v.entries, func(uid types.UID, _ entry) bool { return decisions.Node(uid) == nil })
}

// recorder takes verdicts from the events of a method. Core gives them nowhere else.
func (v *verdicts) recorder(inner events.Recorder) events.Recorder {
	return observe.Listener{Recorder: inner, Hear: func(e *events.Event) {
		if claim, ok := e.InvolvedObject.(*v1.NodeClaim); ok && (e.Reason == events.Unconsolidatable || e.Reason == events.DisruptionBlocked) {
			if verdict := verdictIn(*e, claim.Labels[v1.NodePoolLabelKey]); verdict.Finding != decide.NotAsked {
				v.put(claim.UID, verdict)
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
