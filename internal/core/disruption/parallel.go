package disruption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Core's simulation places the pods of all leaving nodes anew, so some of a candidate's land on the replacement of an
// earlier one. While that boots, core refuses the candidate. Under --parallel-drift the command starts all the same,
// and its delete waits for those booting hosts as it does for its own replacements.

var errHostBooting = errors.New("waiting for a node that the pods will move to")

// acceptBootingHosts takes core's objections to booting nodes out of the results. It would publish them as failures.
func acceptBootingHosts(results scheduling.Results) {
	maps.DeleteFunc(results.PodErrors, func(_ *corev1.Pod, err error) bool {
		return lo.T2(lo.ErrorsAs[*coredisruption.UninitializedNodeError](err)).B
	})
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

// hostsReady fails while one of the command's booting hosts is not ready, and for good once one is lost.
func (g *Gate) hostsReady(ctx context.Context, command *coredisruption.Command) error {
	var booting error
	for _, name := range bootingHosts(command) {
		host := &v1.NodeClaim{}
		switch err := g.Client.Get(ctx, client.ObjectKey{Name: name}, host, client.UnsafeDisableDeepCopy); {
		case apierrors.IsNotFound(err) || !host.DeletionTimestamp.IsZero():
			return coredisruption.NewUnrecoverableError(fmt.Errorf("nodeclaim %s, which the pods would have moved to, was deleted", name))
		case err != nil:
			return err
		case !inventory.IsTrue(host, v1.ConditionTypeInitialized):
			booting = fmt.Errorf("%w, nodeclaim %s", errHostBooting, name)
		}
	}
	return booting
}
