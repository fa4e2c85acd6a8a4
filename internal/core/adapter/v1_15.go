//go:build !core_v1_14

package adapter

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/controller"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/node/health"
	"sigs.k8s.io/karpenter/pkg/controllers/pod/deletioncost"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/state/cost"
)

const older = ""

// EvictionsHeedProtection says whether the eviction queue looks at do-not-disrupt before each try.
const EvictionsHeedProtection = true

var lacks []string

// GatesIn reads core's options.
func GatesIn(ctx context.Context) Gates {
	gates := coreoptions.FromContext(ctx).FeatureGates
	return Gates{PodDeletionCostManagement: gates.PodDeletionCostManagement, TerminateFirstDrift: gates.TerminateFirstDrift}
}

// NewCluster makes core's state as a provider's main does.
func NewCluster(ctx context.Context, clk clock.Clock, kube client.Client, provider cloudprovider.CloudProvider) (*state.Cluster, error) {
	repairs, err := health.NewRepairPolicyMatcher(ctx, provider)
	if err != nil {
		return nil, err
	}
	return state.NewCluster(clk, kube, provider, state.WithRepairPolicyMatcher(repairs)), nil
}

// Methods makes core's own disruption methods.
func (p Parts) Methods(ctx context.Context) []coredisruption.Method {
	return coredisruption.NewMethods(ctx, p.Clock, p.Cluster, p.View, p.Provisioner, p.CloudProvider, p.Recorder, p.Queue)
}

// Controller makes a disruption controller that runs these methods.
func (p Parts) Controller(ctx context.Context, clusterCost *cost.ClusterCost, methods ...coredisruption.Method) *coredisruption.Controller {
	return coredisruption.NewController(ctx, p.Clock, p.View, p.Provisioner, p.CloudProvider, p.Recorder, p.Cluster, p.Queue, clusterCost, coredisruption.WithMethods(methods...))
}

// Simulate asks core where the candidates' pods would go.
func (p Parts) Simulate(ctx context.Context, opts []scheduling.Options, candidates ...*coredisruption.Candidate) (scheduling.Results, error) {
	return coredisruption.SimulateScheduling(ctx, p.View, p.Cluster, p.Provisioner, p.Clock, p.Recorder, opts, coredisruption.SimulationOptions{}, candidates...)
}

// TerminatesFirstIn reads a command.
func TerminatesFirstIn(command coredisruption.Command) TerminatesFirst {
	return TerminatesFirst(command.TerminateFirstReason)
}

// AroundRepair returns core's repair method with another ComputeCommands, or nil for any other method.
func AroundRepair(method coredisruption.Method, compute Compute) coredisruption.Method {
	if own, is := method.(*coredisruption.Repair); is {
		return repair{Repair: own, compute: compute}
	}
	return nil
}

// repair embeds the concrete type, because core's loop looks for unexported methods on it.
type repair struct {
	*coredisruption.Repair
	compute Compute
}

func (r repair) ComputeCommands(ctx context.Context, budgets map[string]int, candidates ...*coredisruption.Candidate) ([]coredisruption.Command, error) {
	return r.compute(ctx, budgets, candidates...)
}

// endOfTime is later than any toleration.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// Tolerated returns what repair will act on later. It is zero for a healthy Node, and for one that is due.
func Tolerated(cluster *state.Cluster, node *corev1.Node, now time.Time) Unhealthy {
	repairs := cluster.RepairPolicyMatcher()
	if repairs == nil {
		return Unhealthy{}
	}
	matches := repairs.Match(node)
	if health.Resolve(matches, now, time.Time{}).Action != "" {
		return Unhealthy{}
	}
	eventually := health.Resolve(matches, endOfTime, time.Time{})
	return Unhealthy{Condition: eventually.Condition, Until: eventually.SelectedEligibleAt}
}

// RanksPods reports whether this is the controller of the gate PodDeletionCostManagement.
func RanksPods(c controller.Controller) bool {
	_, is := c.(*deletioncost.Controller)
	return is
}

// FillNode changes a copy of a pod so that core takes its node for one that is not empty.
func FillNode(context.Context, *corev1.Pod) {}
