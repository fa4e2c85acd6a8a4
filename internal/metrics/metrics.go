// Package metrics declares the extension's metrics. None has a label per node or pod.
package metrics

import (
	opmetrics "github.com/awslabs/operatorpkg/metrics"
	"github.com/prometheus/client_golang/prometheus"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	coremetrics "sigs.k8s.io/karpenter/pkg/metrics"
)

const subsystem = "scaledown"

// The names of labels.
const (
	NodePool = coremetrics.NodePoolLabel
	Reason   = coremetrics.ReasonLabel
	State    = "state"
	Tier     = "tier"
	Outcome  = "outcome"
)

var (
	nodePool   = opmetrics.Label{Name: NodePool, Help: "The NodePool of the nodes."}
	blocker    = opmetrics.Label{Name: Reason, Help: "The reason of the DisruptionBlocked condition."}
	eachReason = opmetrics.Label{Name: Reason, Help: "A reason that keeps the nodes, whether or not it is their first."}
	method     = opmetrics.Label{Name: Reason, Help: "Why the node goes: scale_down, empty, drifted or underutilized."}
	state      = opmetrics.Label{Name: State, Help: "steered, closed or draining."}
	tier       = opmetrics.Label{Name: Tier, Help: "The node's tier in the removal order."}
	outcome    = opmetrics.Label{Name: Outcome, Help: "succeeded, timed_out, called_off or refused."}
)

// The metrics.
var (
	BlockedNodes  = gauge("blocked_nodes", "Nodes that something keeps.", nodePool, blocker)
	BlockedCost   = gauge("blocked_cost_per_hour", "The hourly price of the nodes that something keeps.", nodePool, blocker)
	AwaitingNodes = gauge("awaiting_completion_nodes", "Nodes that are wanted gone and wait for on-completion pods.", nodePool, state)
	// A count that stays above zero may be of ever new nodes. These tell that one node is stuck.
	LongestBlocked = gauge("longest_blocked_seconds", "The longest that one node has been kept for this reason.", nodePool, blocker)
	LongestWait    = gauge("longest_completion_wait_seconds", "The longest that one node has been waiting for on-completion pods.", nodePool, state)

	// BlockedNodes and LongestBlocked go by a node's first reason, so a do-not-disrupt pod hides a PodDisruptionBudget
	// from them. These have the node under both.
	Blockers      = gauge("blockers", "Nodes that this reason keeps. A node counts once for each of its reasons.", nodePool, eachReason)
	OldestBlocker = gauge("oldest_blocker_age_seconds", "The longest that this reason has kept one node, whatever else has kept it meanwhile.", nodePool, eachReason)

	AvoidableCost = gauge("avoidable_cost_per_hour", "This reason's share of what would be saved each hour if the nodes' blockers were gone.", nodePool, eachReason)

	CompletionWait = opmetrics.NewPrometheusHistogram(crmetrics.Registry, prometheus.HistogramOpts{
		Namespace: coremetrics.Namespace, Subsystem: subsystem, Name: "completion_wait_duration_seconds",
		Help:    "How long nodes waited for on-completion pods, observed when the wait ends.",
		Buckets: prometheus.ExponentialBuckets(15, 2, 16),
	}, []opmetrics.Label{nodePool, state}, opmetrics.GA)

	Removals = opmetrics.NewPrometheusCounter(crmetrics.Registry, prometheus.CounterOpts{
		Namespace: coremetrics.Namespace, Subsystem: subsystem, Name: "removals_total", Help: "Nodes that were chosen for removal and deleted.",
	}, []opmetrics.Label{nodePool, method, tier}, opmetrics.GA)

	Surges = opmetrics.NewPrometheusCounter(crmetrics.Registry, prometheus.CounterOpts{
		Namespace: coremetrics.Namespace, Subsystem: subsystem, Name: "surges_total", Help: "Pods that asked for a surge when their node was to go.",
	}, []opmetrics.Label{nodePool, outcome}, opmetrics.GA)
)

func gauge(name, help string, labels ...opmetrics.Label) opmetrics.GaugeMetric {
	return opmetrics.NewPrometheusGauge(crmetrics.Registry,
		prometheus.GaugeOpts{Namespace: coremetrics.Namespace, Subsystem: subsystem, Name: name, Help: help}, labels, opmetrics.GA)
}
