package e2e

import (
	"context"
	"fmt"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kwokv1alpha1 "sigs.k8s.io/karpenter/kwok/apis/v1alpha1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// The soak's pools. Their budgets add up to more than the cap, and every group fits both.
const (
	soakFleet = "fleet" // static
	soakSlice = "slice" // static, and one group
	soakMetal = "metal" // static, and shrunk only by `kubectl scaledown remove`
	soakWeb   = "web"   // dynamic, in two zones, with a floor in nodes
	soakRacks = "racks" // dynamic, in groups, with a floor in CPUs
	soakGang  = "gang"  // dynamic, and one group
	soakBatch = "batch" // dynamic, with jobs-run-to-completion and filler; deleted now and then
	soakPair  = "pair"  // dynamic, and left alone to consolidate down to its floor
	soakSlow  = "slow"  // dynamic, and empty but for a pod that does not shut down
	soakBrief = "brief" // dynamic, and empty but for a node that expires
	soakVault = "vault" // static, and replaced in batches past its PDB; empty until its episode
	soakStore = "store" // the same, but dynamic

	soakSliceSize = 3
	soakMetalSize = 4
)

// The workloads that are not named after their pool.
const (
	soakAgent  = "agent"
	soakSpread = "spread"
	soakApart  = "apart"
)

// soakRowLabel makes domains where the zone would not: the provider launches in the first zone that a NodeClaim allows.
const soakRowLabel = "example.com/row"

// soakFillers are skip-reschedule Deployments, each with a PriorityClass of its name.
var soakFillers = []struct {
	name     string
	priority int32
}{{"filler-low", -10}, {"filler-plain", 0}, {"filler-high", 1000}}

// soakAgentSelector picks the pools whose nodes must be closed by a cordon. The others get the NoSchedule taint.
func soakAgentSelector() map[string]string { return map[string]string{"example.com/agent": "true"} }

func soakWithAgent(pool *v1.NodePool) { pool.Spec.Template.Labels = soakAgentSelector() }

func soakPool(name string, options ...PoolOption) *v1.NodePool {
	pool := Pool(name, options...)
	pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{soakStartupTaint}
	return pool
}

func soakBatchPool() *v1.NodePool {
	return soakPool(soakBatch, Budget("2"), Policy(v1.ConsolidationPolicyWhenEmpty), Key(apis.JobsRunToCompletionAnnotationKey, "true"))
}

// soakSetUp returns the resourceVersion of its last write.
func soakSetUp(ctx context.Context, c soakClient) string {
	c.patch(ctx, &kwokv1alpha1.KWOKNodeClass{ObjectMeta: soakNamed("default")}, `{"spec":{"nodeRegistrationDelay":%q}}`, soakBootDelay)
	c.create(ctx, soakDaemonSet())
	for pool, replicas := range map[string]int{soakWeb: 6, soakFleet: 3} {
		// Slow drains make removals overlap, and press on the limits.
		c.create(ctx, deployment(pool, replicas, inPool(pool), CPU("1"), Annotated("pod-delete.stage.kwok.x-k8s.io/delay", "4s")))
		c.create(ctx, soakPDB(pool))
	}
	c.create(ctx, deployment(soakSpread, 2, inPool(soakWeb), CPU("1"), soakAcrossZones))
	c.create(ctx, deployment(soakApart, 2, inPool(soakWeb), soakOnePerNode))
	for _, filler := range soakFillers {
		c.create(ctx, &schedulingv1.PriorityClass{ObjectMeta: soakNamed(filler.name), Value: filler.priority})
		c.create(ctx, deployment(filler.name, 0, inPool(soakBatch), CPU("800m"), SkipReschedule, func(pod *corev1.Pod) { pod.Spec.PriorityClassName = filler.name }))
	}
	for _, s := range soakSurgers {
		s.create(ctx, c)
	}
	singlesSurge, surgeWait := Key(apis.SurgeSingleReplicasAnnotationKey, "true"), Key(apis.MaxSurgeWaitAnnotationKey, soakSurgeWait.String())
	byRow, byZone := Key(apis.RolloutDomainLabelAnnotationKey, soakRowLabel), Key(apis.RolloutDomainLabelAnnotationKey, corev1.LabelTopologyZone)
	pastBusy, inBatches := Key(apis.DrainPastBusyPDBsAnnotationKey, "5m"), Key(apis.RolloutPauseAnnotationKey, soakRolloutPause)
	pools := []*v1.NodePool{
		soakPool(soakFleet, Replicas(5), Budget("2"), soakWithAgent, Require(soakRowLabel, "a", "b"), byRow, pastBusy, singlesSurge, surgeWait),
		soakPool(soakSlice, Replicas(soakSliceSize), Budget("3"), atomicPool),
		soakPool(soakMetal, Replicas(soakMetalSize), Budget("2"), soakWithAgent, surgeWait),
		soakPool(soakWeb, Budget("2"), Key(apis.MinNodesAnnotationKey, "2"), Require(corev1.LabelTopologyZone, ZoneA, ZoneB), soakWithAgent, byZone, pastBusy, surgeWait),
		soakPool(soakRacks, Budget("3"), ByRack, Key(apis.MinResourcesAnnotationKey, "cpu=11"), byRow),
		soakPool(soakGang, Budget("4"), atomicPool),
		soakBatchPool(),
		soakPool(soakSlow, Budget("2"), Policy(v1.ConsolidationPolicyWhenEmpty)),
		soakPool(soakBrief, Budget("1"), ConsolidateAfter("Never"), expiringAfter("25s")),
		soakPool(soakVault, Replicas(0), Budget("1"), inBatches, pastBusy),
		soakPool(soakStore, Budget("1"), Policy(v1.ConsolidationPolicyWhenEmpty), inBatches, pastBusy),
		soakPool(soakPair, Budget("1"), Key(apis.MinNodesAnnotationKey, "1")),
	}
	for _, pool := range pools {
		c.create(ctx, pool)
	}
	soakThinOut(ctx, c)
	return pools[len(pools)-1].ResourceVersion
}

// soakThinOut leaves two nodes with a small pod each, since chance does not bring consolidation and a floor in every
// run. The large pods come first, or both small ones could take the node that boots sooner.
func soakThinOut(ctx context.Context, c soakClient) {
	place := func(name, cpu string) []*corev1.Pod {
		pods := lo.Times(2, func(i int) *corev1.Pod { return Pod(Named(fmt.Sprint(name, "-", i)), inPool(soakPair), CPU(cpu)) })
		for _, pod := range pods {
			c.create(ctx, pod)
		}
		for _, pod := range pods {
			Eventually(ctx, func() bool { return c.get(ctx, pod) && !soakUnbound(*pod) }).WithTimeout(soakPatience).Should(BeTrue())
		}
		return pods
	}
	large := place("large", "3")
	place("small", "800m")
	for _, pod := range large {
		c.delete(ctx, pod)
	}
}

func soakApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// soakDaemonSet asks for no CPU, so that it is never short of room.
func soakDaemonSet() *appsv1.DaemonSet {
	pods := PodTemplate(App(soakAgent), CPU("0"))
	pods.Spec.NodeSelector = soakAgentSelector()
	pods.Spec.Tolerations = []corev1.Toleration{{Key: soakStartupTaint.Key, Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{ObjectMeta: soakInDefault(soakAgent), Spec: appsv1.DaemonSetSpec{
		Selector: soakApp(soakAgent), Template: pods,
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("50%"))}},
	}}
}

func soakPDB(app string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: soakInDefault(app),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: soakApp(app), MaxUnavailable: new(intstr.FromInt32(3))},
	}
}

// soakAcrossZones honors taints, which makes core's count of a zone's pods depend on the awaiting-completion taint.
func soakAcrossZones(pod *corev1.Pod) {
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule,
		LabelSelector: soakApp(soakSpread), NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
	}}
}

func soakOnNodeOf(app string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: soakApp(app)}}
}

func soakOnePerNode(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: soakOnNodeOf(soakApart)}}
}

func soakBeside(app string) PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: soakOnNodeOf(app)}}
	}
}
