// Package commands reads core's disruption commands, for the packages that make, carry out and observe them.
package commands

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// In returns the commands under way. The queue is at work on them, so read only what was fixed at their start.
func In(queue *coredisruption.Queue) []*coredisruption.Command {
	queue.RLock()
	defer queue.RUnlock()
	return lo.UniqValues(queue.ProviderIDToCommand)
}

// Reason is Command.Reason without its copy of the whole command, whose timestamp another goroutine may be renewing.
func Reason(command *coredisruption.Command) v1.DisruptionReason { return command.Method.Reason() }

// Claims lists the UIDs of the command's NodeClaims.
func Claims(command *coredisruption.Command) []types.UID {
	return lo.Map(command.Candidates, func(c *coredisruption.Candidate, _ int) types.UID { return c.NodeClaim.UID })
}

// Replacements names the NodeClaims that core has launched for the command. A name is empty until it has created all.
func Replacements(command *coredisruption.Command) []string {
	return lo.Map(command.Replacements, func(r *coredisruption.Replacement, _ int) string { return r.Name })
}

// Started is the event that tells the ledger of a command which core has started.
func Started(command *coredisruption.Command) removal.Started {
	return removal.Started{Claims: Claims(command), Replacements: Replacements(command), Hosts: bootingHosts(command)}
}

// bootingHosts names the NodeClaims, beside its own replacements, that a command has to wait for. If one of its pods is
// bound for a booting node, that is every such node with a pod to take: its pods may have pushed others there.
func bootingHosts(command *coredisruption.Command) []string {
	hosts := lo.Filter(command.Results.ExistingNodes, func(host *scheduling.ExistingNode, _ int) bool {
		return len(host.Pods) > 0 && !host.Initialized() && slices.ContainsFunc(host.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	})
	own := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(command.Candidates, func(c *coredisruption.Candidate) bool { return c.Name() == pod.Spec.NodeName })
	}
	if !slices.ContainsFunc(hosts, func(host *scheduling.ExistingNode) bool { return slices.ContainsFunc(host.Pods, own) }) {
		return nil
	}
	return lo.Map(hosts, func(host *scheduling.ExistingNode, _ int) string { return host.NodeClaim.Name })
}
