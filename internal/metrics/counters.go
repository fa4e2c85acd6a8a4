package metrics

import (
	"strings"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// SurgeOutcome is how a surge ended.
type SurgeOutcome string

// The outcomes.
const (
	SurgeSucceeded SurgeOutcome = "succeeded"
	SurgeTimedOut  SurgeOutcome = "timed_out"
	SurgeCalledOff SurgeOutcome = "called_off"
	SurgeRefused   SurgeOutcome = "refused"
)

var underscored = strings.NewReplacer(" ", "_", "-", "_")

// RemovalLabels names a series of Removals.
func RemovalLabels(pool string, method decide.Method, tier order.Tier) map[string]string {
	reason := strings.ToLower(string(method.Cause()))
	if method == decide.ByScaleDown {
		reason = "scale_down"
	}
	return map[string]string{NodePool: pool, Reason: reason, Tier: underscored.Replace(tier.String())}
}

// SurgeLabels names a series of Surges.
func SurgeLabels(pool string, outcome SurgeOutcome) map[string]string {
	return map[string]string{NodePool: pool, Outcome: string(outcome)}
}

// WaitLabels names a series of CompletionWait, AwaitingNodes or LongestWait.
func WaitLabels(pool string, state inventory.WaitState) map[string]string {
	return map[string]string{NodePool: pool, State: string(state)}
}

// OpenCounters makes each series exist that the pool can have under these settings. Prometheus' increase and rate
// miss the first count of a series that appears with it.
func OpenCounters(pool *inventory.Pool, settings inventory.Settings) {
	for _, state := range []inventory.WaitState{inventory.WaitStateSteered, inventory.WaitStateClosed, inventory.WaitStateDraining} {
		CompletionWait.With(WaitLabels(pool.Name, state))
	}
	// The companion removes no node.
	if settings.Keys.Stock {
		return
	}
	methods := []decide.Method{decide.ByEmptiness, decide.ByDrift, decide.ByConsolidation}
	if pool.Static() {
		methods = []decide.Method{decide.ByScaleDown, decide.ByStaticDrift}
	}
	for _, method := range methods {
		for tier := order.NotLaunched; tier <= order.CannotDrain; tier++ {
			Removals.Add(0, RemovalLabels(pool.Name, method, tier))
		}
	}
	if settings.Keys.Surge {
		for _, outcome := range []SurgeOutcome{SurgeSucceeded, SurgeTimedOut, SurgeCalledOff, SurgeRefused} {
			Surges.Add(0, SurgeLabels(pool.Name, outcome))
		}
	}
}

// DropCounters deletes the series of a pool that has gone.
func DropCounters(pool string) {
	labels := map[string]string{NodePool: pool}
	CompletionWait.DeletePartialMatch(labels)
	Removals.DeletePartialMatch(labels)
	Surges.DeletePartialMatch(labels)
}
