// Package core and the packages below it are the only code here that imports the controllers of
// sigs.k8s.io/karpenter. This file lists what they rely on that the compiler cannot check. Its spec holds the names,
// numbers and texts against the source of the core that it is built on. Read the rest again for each new release.
package core

import (
	"regexp"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// The names that core's controllers put into their context. The client that core is given behaves by who is calling.
const (
	ProvisionerName        = "provisioner"
	DisruptionName         = "disruption"
	ExpirationName         = "nodeclaim.expiration"
	LegacyRepairName       = "node.health"
	LifecycleName          = "nodeclaim.lifecycle"
	NodeStateName          = "state.node"
	StaticProvisioningName = "static.provisioning"
)

// TemplateDrifted is the reason of the Drifted condition of a NodeClaim whose NodePool's template has changed.
const TemplateDrifted = "NodePoolDrifted"

// These are in core's API since v1.15. The plugin and the companion meet them whichever core they were built on.
const (
	Rebooting                             = "Rebooting"
	RebootSucceeded                       = "RebootSucceeded"
	Unhealthy         v1.DisruptionReason = "Unhealthy"
	DisruptionCostKey                     = "karpenter.sh/disruption-cost"
)

// Core's own numbers, which it does not export.
const (
	// ValidationDelay is the wait between computing a command and checking it.
	ValidationDelay = 15 * time.Second
	// PollingPeriod is how long the disruption loop rests after a pass that found nothing. After any other it rests less.
	PollingPeriod = 10 * time.Second
	// MaxCommandSize is the most nodes that one consolidation takes.
	MaxCommandSize = 100
	// EvictionRetryDelay is the longest that core's eviction queue waits before it tries a pod again.
	EvictionRetryDelay = 10 * time.Second
)

// Core gives the outcome of a simulation only in the text of an event. These begin such a text.
const (
	NoPlaceText         = "Not all pods would schedule"
	NothingCheaperText  = "Can't replace with a cheaper node"
	MinValuesText       = "Filtering by price"
	SpotToSpotOffText   = "SpotToSpotConsolidation is disabled"
	TooFewSpotTypesText = "SpotToSpotConsolidation requires"
	// PoolPolicyText, and BufferText at the end, are for causes that have rules of their own.
	PoolPolicyText = "NodePool "
	BufferText     = "has buffer pods"
	// EvictedText begins the Evicted event of a pod.
	EvictedText = "Evicted pod: "
	// NoInstanceTypesText is what core says of each node of a pool that exists, but for which the provider lists no instance type.
	NoInstanceTypesText = "NodePool not found"
)

// These pick names and numbers out of such texts.
var (
	// UnplacedPod begins the error of each of up to five pods, in map order, and UnnamedPods counts the others.
	UnplacedPod = regexp.MustCompile(`([-a-z0-9]+)/([-a-z0-9.]+) => `)
	UnnamedPods = regexp.MustCompile(` and (\d+) other\(s\)$`)
	NewNodes    = regexp.MustCompile(`^Can't remove without creating (\d+) `)
	// The next three match the error of one pod.
	BootingNode    = regexp.MustCompile(`^would schedule against uninitialized nodeclaim/([-a-z0-9.]+)`)
	PoolAtLimits   = regexp.MustCompile(`(?:exceed limits|limits have been exhausted) for nodepool \(NodePool=([-a-z0-9.]+)\)`)
	NoMatchingNode = regexp.MustCompile(`no instance type|incompatible requirements|did not tolerate|unsatisfiable topology|filtered out all`)
	// NoOffering matches those of NoMatchingNode's errors that an offering which is not available can cause.
	NoOffering = regexp.MustCompile(`required offering|filtered out all`)
	// PlaceholderHost is the name of a node that exists only in one simulation.
	PlaceholderHost = regexp.MustCompile(`hostname-placeholder-\d+`)
	// NominatedClaim is in the Nominated event of a pod.
	NominatedClaim = regexp.MustCompile(`^Pod should schedule on: nodeclaim/([-a-z0-9.]+)`)
	// CapacityError begins the InsufficientCapacityError event of a NodeClaim.
	CapacityError = regexp.MustCompile(`^NodeClaim \S+ event: `)
	// CreateError is in the error of a disruption pass that could not create a replacement's NodeClaim.
	CreateError = regexp.MustCompile(`launching replacement nodeclaim, (.*?)(?: \(|;|$)`)
	// MarkError is in the error of one that could not taint a Node, or set DisruptionReason on its NodeClaim.
	MarkError = regexp.MustCompile(`marking disrupted, (.*?)(?: \(command-id=|$)`)
	// AwaitedVolumes matches the AwaitingVolumeDetachment event of a Node. It names up to five VolumeAttachments, in the
	// cache's order, and counts the others.
	AwaitedVolumes = regexp.MustCompile(`^Awaiting deletion of bound volumeattachments \((.+?)(?: and (\d+) other\(s\))?\)$`)
	// BlamedPod is in the DisruptionBlocked event for a pod with do-not-disrupt.
	BlamedPod = regexp.MustCompile(`\(Pod=([^/]+)/([^)]+)\)`)
)

// How core behaves:
//
//   - Its loop calls one method at a time, and has tried to start a method's commands by the time that the pass returns.
//   - Starting a command marks its nodes in core's memory at once, and giving it up unmarks them.
//   - The queue deletes NodeClaims through the client that it was given, under its own controller name.
//   - The queue reads each booting replacement, too, through that client. It retries a failed read or delete every
//     second, and gives the command up after an UnrecoverableError.
//   - The queue gives a command up once its CreationTimestamp is 10 minutes old, and reads that for nothing else.
//   - Its loop takes the disrupted taint off every node that is neither in a command nor marked for deletion.
//   - nodeclaim.disruption asks the provider about drift last, and stores its answer as the reason of Drifted.
//   - It finds no drift in a NodePool's template while the pool lacks its hash annotations, which it writes again at once.
//   - The static commands of one call share one map of requirements.
//   - A simulation plans no room for a pod whose PodDisruptionBudget has maxUnavailable 0 or minAvailable 100%.
//   - The queue follows a command by its first candidate only, which core's comments do not promise. See gate.Queue.
//   - A consolidation method that finds nothing calls markConsolidated, and then skips the whole cluster until
//     something changes or 5 minutes have passed.
//   - Each command of static drift holds a place under limits.nodes, which only starting it gives back.
//   - Drift takes a node in spite of protected pods and PodDisruptionBudgets if it has a terminationGracePeriod.
//   - Its scheduler takes a PreferNoSchedule taint for a hard one.
//   - Its scheduler leaves out a pool whose NodeClass is not Ready, and says so nowhere.
//   - The queue launches a replacement that has no pods, and waits for it as for any other.
//   - The drift methods change nothing but the count under limits.nodes, unless InPlaceDrift is on. See adapter.OnlyAsking.
//   - The disruption controller holds the one ClusterCost, and since v1.16 the queue holds drift's back-off. See adapter.Held.
//   - A pod that a DaemonSet owns needs no new place, and does not make a node non-empty.

// How stock's static pools behave, which decide/fence relies on:
//
//   - limits.nodes of 0 stops launches, and removes no node. A budget's nodes are read as a decimal number.
//   - ValidationSucceeded gets a new generation from the same cache that the static controllers read.
//   - status.nodes comes from the same state as the count that deprovisioning compares with replicas.

// How core's termination behaves:
//
//   - It takes the steps that decide/rules_drain.go lists, and dates them in the conditions Drained, VolumesDetached
//     and InstanceTerminating.
//   - It evicts, deletes and patches through the client that it was given, and retries a failure within a minute.
//   - It evicts no pod with do-not-disrupt. v1.14 looks for that when it lists a node's pods, later ones when they get each.
//   - Under a terminationGracePeriod it deletes each pod that pod's own grace period before the end.
//   - It stops waiting for a Terminating pod one minute after the end of the pod's grace period.
//   - termination.Controller is built from nothing but what wiring.Controllers gives it.
