package e2e

import (
	"fmt"
	"math/rand/v2"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	groupLabel     = "group"
	quotaNamespace = "limited"
)

// inGroup labels the pod for a budget or a spread that several workloads share.
func inGroup(group string) PodOption { return func(pod *corev1.Pod) { pod.Labels[groupLabel] = group } }

func groupSelector(group string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{groupLabel: group}}
}

// inPair gives the pod a hard spread over zones that two workloads share.
func inPair(pod *corev1.Pod) {
	inGroup("pair")(pod)
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: groupSelector("pair"),
	}}
}

// groupPDB never allows an eviction in the group.
func groupPDB(group string) *policyv1.PodDisruptionBudget {
	pdb := SinglePDB(group, NoneUnavailable)
	pdb.Spec.Selector = groupSelector(group)
	return pdb
}

func podQuota(namespace string, pods int) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(pods), resource.DecimalSI)}},
	}
}

// differentialLoad is what both clusters of one run get.
type differentialLoad struct {
	// before is created ahead of the Deployments, which are created in order.
	before      []client.Object
	deployments []*appsv1.Deployment
	// guards are the budgets that never open, over the workloads that guarded names.
	guards  []*policyv1.PodDisruptionBudget
	guarded []string
	// flapping loses a replica now and then, and shrinking two thirds of them once.
	flapping, shrinking *appsv1.Deployment
}

// newDifferentialLoad has each ingredient in every run, in sizes and forms that the seed chooses.
func newDifferentialLoad(seed int64) *differentialLoad {
	random, l := rand.New(rand.NewPCG(uint64(seed), 0)), &differentialLoad{}
	between := func(least, most int) int { return least + random.IntN(most-least+1) }
	pick := func(options ...PodOption) PodOption { return options[random.IntN(len(options))] }
	add := func(name string, replicas int, options ...PodOption) *appsv1.Deployment {
		usual := []PodOption{CPU(fmt.Sprint(between(3, 12), "00m")), Annotated(startTimeKey, fmt.Sprint(between(3, 8), "s"))}
		d := deployment(name, replicas, append(usual, options...)...)
		l.deployments = append(l.deployments, d)
		// Without a budget, it would be luck whether all the replicas of a workload are evicted together.
		if replicas > 1 {
			pdb := SinglePDB(name, NoneUnavailable)
			pdb.Spec.MaxUnavailable = new(intstr.FromInt32(int32(replicas / 2)))
			l.before = append(l.before, pdb)
		}
		return d
	}
	byZone := func(app string) PodOption {
		return Spread(app, corev1.LabelTopologyZone, lo.Ternary(random.IntN(3) == 0, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore))
	}
	urgent := PriorityClass(1000, corev1.PreemptLowerPriority)
	l.before = append(l.before, urgent, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: quotaNamespace}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: quotaNamespace, Name: "default"}})

	add("urgent", 1, Surging, InClass(urgent), pick(byZone("urgent"), App("urgent")))
	add("left", 1, Surging, inPair)
	add("right", 1, pick(Surging, App("right")), inPair)
	add("spread", between(2, 4), Surging, byZone("spread"))

	add("front", 1, Surging, inGroup("shop"))
	add("database", 1, inGroup("shop"))
	add("single", 1, Surging)
	l.guarded = []string{"front", "database", "single"}
	l.guards = []*policyv1.PodDisruptionBudget{groupPDB("shop"), SinglePDB("single", []PDBForm{MinAvailable("1"), MinAvailable("100%"), NoneUnavailable}[random.IntN(3)])}

	// Core cannot move a node on which a pod and the only one that it requires both run. That would be luck on either side.
	add("follower", 1, Surging, CPU("200m"), Beside("spread", corev1.LabelTopologyZone))
	add("loner", 1, Surging, CPU("200m"), func(pod *corev1.Pod) {
		Beside("single", corev1.LabelHostname)(pod)
		terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	})
	limited := between(2, 3)
	for i := range limited {
		add(fmt.Sprint("limited-", i), 1, Surging, CPU("300m")).Namespace = quotaNamespace
	}
	l.before = append(l.before, podQuota(quotaNamespace, limited+1))

	l.flapping = add("flapping", 3, Surging, CPU("400m"), Annotated(startTimeKey, "12s"))
	l.shrinking = add("shrinking", 3*between(4, 6), CPU("500m"), pick(byZone("shrinking"), App("shrinking")))
	return l
}
