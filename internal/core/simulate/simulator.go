// Package simulate asks core's scheduler the questions that steering, reopening, surges and avoidable cost have.
package simulate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator/logging"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/core/view"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Simulator asks core's scheduler. Core's SimulateScheduling will not do: it leaves out protected pods, and the
// jobs that run today are the best guess at the room that tomorrow's will need.
type Simulator struct {
	// View is the client that core was given.
	View        client.Client
	Cluster     *state.Cluster
	Provisioner *provisioning.Provisioner
	Clock       clock.Clock
}

// Ready implements completion.Simulator.
func (s Simulator) Ready(ctx context.Context) bool { return s.Cluster.Synced(ctx) }

// Fits implements completion.Simulator.
func (s Simulator) Fits(ctx context.Context, vacated, shunned []*inventory.Node) (bool, error) {
	moving := lo.FlatMap(vacated, func(n *inventory.Node, _ int) []*corev1.Pod {
		return slices.Concat(n.Movable, lo.Map(n.Completing, func(job *corev1.Pod, _ int) *corev1.Pod { return steering.NextJob(job) }))
	})
	if len(moving) == 0 {
		return true, nil
	}
	results, err := s.solve(quietly(ctx), moving, nil, providerIDs(slices.Concat(vacated, shunned)))
	if errors.Is(err, provisioning.ErrNodePoolsNotFound) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("simulating the steering of %d nodes, %w", len(vacated), err)
	}
	return housed(results).IsSuperset(uids(moving)), nil
}

// housed returns the pods that have found room on a node that is ready for them.
func housed(results scheduling.Results) sets.Set[types.UID] {
	return uids(lo.FlatMap(results.ExistingNodes, func(node *scheduling.ExistingNode, _ int) []*corev1.Pod {
		return lo.Ternary(node.Initialized(), node.Pods, nil)
	}))
}

// solve places the moving pods and all that are on their way. The gone ones neither count nor need a place.
func (s Simulator) solve(ctx context.Context, moving, gone []*corev1.Pod, unavailable sets.Set[string]) (scheduling.Results, error) {
	nodes := s.Cluster.DeepCopyNodes()
	// Pods that are on their way compete for the same room.
	pending, err := s.Provisioner.GetPendingPods(ctx)
	if err != nil {
		return scheduling.Results{}, err
	}
	displaced, err := nodes.Deleting().CurrentlyReschedulablePods(ctx, s.View, s.Clock, nil)
	if err != nil {
		return scheduling.Results{}, err
	}
	bound := slices.Concat(displaced, schedulable(moving))
	pods := slices.Concat(pending, bound)
	open := lo.Reject(nodes.Active(), func(n *state.StateNode, _ int) bool { return unavailable.Has(n.ProviderID()) })
	scheduler, err := s.Provisioner.NewScheduler(ctx, slices.Concat(pods, schedulable(gone)), open, uids(bound), schedulerOptions(ctx)...)
	if err != nil {
		return scheduling.Results{}, err
	}
	return scheduler.Solve(ctx, pods)
}

// podsOn returns the pods that fill the nodes, the protected ones included.
func podsOn(nodes []*inventory.Node) []*corev1.Pod {
	return lo.FlatMap(nodes, func(n *inventory.Node, _ int) []*corev1.Pod { return slices.Concat(n.Movable, n.Completing) })
}

// schedulable returns copies, since the scheduler writes to the pods that it is given.
func schedulable(pods []*corev1.Pod) []*corev1.Pod {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
		pod = pod.DeepCopy()
		view.TolerateSoftTaints(pod)
		return pod
	})
}

func providerIDs(nodes []*inventory.Node) sets.Set[string] {
	return sets.New(lo.Map(nodes, func(n *inventory.Node, _ int) string { return n.Claim.Status.ProviderID })...)
}

// quietly returns the context for a simulation, which logs nothing.
func quietly(ctx context.Context) context.Context {
	return log.IntoContext(view.As(ctx, view.Scheduling), logging.NopLogger)
}

// schedulerOptions carries core's flags into a simulation, as its provisioner does.
func schedulerOptions(ctx context.Context) []scheduling.Options {
	flags := coreoptions.FromContext(ctx)
	opts := []scheduling.Options{scheduling.MinValuesPolicy(flags.MinValuesPolicy)}
	if flags.PreferencePolicy == coreoptions.PreferencePolicyIgnore {
		opts = append(opts, scheduling.IgnorePreferences)
	}
	return opts
}

func uids(pods []*corev1.Pod) sets.Set[types.UID] {
	return sets.New(lo.Map(pods, func(pod *corev1.Pod, _ int) types.UID { return pod.UID })...)
}
