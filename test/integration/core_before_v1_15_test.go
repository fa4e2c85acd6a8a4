//go:build core_v1_14

package integration

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/option"
	corev1 "k8s.io/api/core/v1"
	utilclock "k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	core "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeoverlay"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

type newControllers = func(context.Context, manager.Manager, utilclock.Clock, client.Client, events.Recorder, cloudprovider.CloudProvider, cloudprovider.CloudProvider,
	*state.Cluster, *nodeoverlay.InstanceTypeStore, ...option.Function[core.ControllerOptions]) controllerList

// build calls core's NewControllers, or ours, as a provider's main does.
func build(call newControllers, m manager.Manager, clk utilclock.Clock, c client.Client, r events.Recorder, cluster *state.Cluster) controllerList {
	return call(ctx, m, clk, c, r, cloudProvider, cloudProvider, cluster, nodeoverlay.NewInstanceTypeStore())
}

func newEvictionQueue(c client.Client) *terminator.Queue { return terminator.NewQueue(c, recorder) }

func enqueue(queue *terminator.Queue, pods ...*corev1.Pod) { queue.Add(pods...) }

func drainWith(t *terminator.Terminator, node *corev1.Node) error { return t.Drain(ctx, node, nil) }

func repairBroken(*time.Duration) { NeedsCore("v1.15", "repair as a disruption method") }
