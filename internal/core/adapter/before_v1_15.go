//go:build core_v1_14

package adapter

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/awslabs/operatorpkg/controller"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/state/cost"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"
)

const older = "v1.14"

// EvictionsHeedProtection says whether the eviction queue looks at do-not-disrupt before each try.
const EvictionsHeedProtection = false

var lacks = []string{
	"repair under budgets, with a replacement first", "reboots", "TerminateFirstDrift", "PodDeletionCostManagement", "karpenter.sh/disruption-cost",
}

// GatesIn finds none of them.
func GatesIn(context.Context) Gates { return Gates{} }

// NewCluster makes core's state as a provider's main does.
func NewCluster(_ context.Context, clk clock.Clock, kube client.Client, provider cloudprovider.CloudProvider) (*state.Cluster, error) {
	return state.NewCluster(clk, kube, provider), nil
}

// Methods makes core's own disruption methods.
func (p Parts) Methods(context.Context) []coredisruption.Method {
	return coredisruption.NewMethods(p.Clock, p.Cluster, p.View, p.Provisioner, p.CloudProvider, p.Recorder, p.Queue)
}

// Controller makes a disruption controller that runs these methods.
func (p Parts) Controller(_ context.Context, clusterCost *cost.ClusterCost, methods ...coredisruption.Method) *coredisruption.Controller {
	return coredisruption.NewController(p.Clock, p.View, p.Provisioner, p.CloudProvider, p.Recorder, p.Cluster, p.Queue, clusterCost, coredisruption.WithMethods(methods...))
}

// Simulate asks core where the candidates' pods would go.
func (p Parts) Simulate(ctx context.Context, opts []scheduling.Options, candidates ...*coredisruption.Candidate) (scheduling.Results, error) {
	return coredisruption.SimulateScheduling(ctx, p.View, p.Cluster, p.Provisioner, p.Clock, p.Recorder, opts, candidates...)
}

// TerminatesFirstIn finds no such command.
func TerminatesFirstIn(coredisruption.Command) TerminatesFirst { return "" }

// AroundRepair finds no such method: repair is a controller of its own.
func AroundRepair(coredisruption.Method, Compute) coredisruption.Method { return nil }

// Tolerated knows nothing, since core's state has no repair policies.
func Tolerated(*state.Cluster, *corev1.Node, time.Time) Unhealthy { return Unhealthy{} }

// RanksPods finds no such controller.
func RanksPods(controller.Controller) bool { return false }

// FillNode changes a copy of a pod so that core takes its node for one that is not empty. This core does so only if the
// pod's eviction costs something, which a very low priority or deletion cost undoes. Neither emptiness nor consolidation
// would then get such a node, since the decisions give it to the one and core to the other.
func FillNode(ctx context.Context, pod *corev1.Pod) {
	// These are the weights of the two in core's EvictionCost, which begins at 1.
	const perCost, perPriority, little = 1.0 / (1 << 27), 1.0 / (1 << 25), 0.001
	if disruptionutils.EvictionCost(ctx, pod) <= 0 {
		cost := math.Ceil((little - 1 - float64(lo.FromPtr(pod.Spec.Priority))*perPriority) / perCost)
		pod.Annotations = lo.Assign(pod.Annotations, map[string]string{corev1.PodDeletionCost: strconv.FormatFloat(cost, 'f', 0, 64)})
	}
}
