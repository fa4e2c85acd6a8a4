package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	. "github.com/karpenter-scaledown/scaledown/internal/fixture"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The soak's pools. Their budgets add up to more than the cap, and every group fits both.
const (
	fleetPool = "fleet" // static
	slicePool = "slice" // static, and one group
	webPool   = "web"   // dynamic, with a floor in nodes
	racksPool = "racks" // dynamic, in groups, with a floor in CPUs
	pairPool  = "pair"  // dynamic, and left alone to consolidate down to its floor

	sliceSize = 3
)

var soakPools = []string{fleetPool, webPool, slicePool, racksPool}

// A soakMove draws all its numbers before it looks at the cluster, so that a seed always gives the same moves.
type soakMove func(context.Context)

// soakLoad plays the cluster's users.
type soakLoad struct {
	kube   client.Client
	random *rand.Rand
	// deck is dealt out before it is shuffled again, so that no move fails to come up.
	deck          []soakMove
	moves, drifts int
	// lastVersion is the resourceVersion of the pool that was scaled last.
	lastVersion string
}

func newSoakLoad(kube client.Client, seed int64) *soakLoad {
	return &soakLoad{kube: kube, random: rand.New(rand.NewPCG(uint64(seed), 0))}
}

func (l *soakLoad) begin(ctx context.Context) {
	l.create(ctx, Pool(fleetPool, Replicas(5), Budget("2")))
	l.create(ctx, Pool(slicePool, Replicas(sliceSize), Budget("3"), atomicPool))
	l.create(ctx, Pool(webPool, Budget("2"), Key(apis.MinNodesAnnotationKey, "2")))
	l.create(ctx, Pool(racksPool, Budget("3"), ByRack, Key(apis.MinResourcesAnnotationKey, "cpu=8")))
	for pool, replicas := range map[string]int{webPool: 9, fleetPool: 3} {
		// Slow drains make removals overlap, and press on the limits.
		l.create(ctx, deployment(pool, replicas, inPool(pool), CPU("1"), Annotated("pod-delete.stage.kwok.x-k8s.io/delay", "4s")))
	}
	// Chance does not bring consolidation and a floor in every run. These fill two nodes, until the large pods end.
	for i := range 2 {
		l.create(ctx, Pod(Named(fmt.Sprint("large-", i)), inPool(pairPool), CPU("3"), lasting(10*time.Second)))
		l.create(ctx, Pod(Named(fmt.Sprint("small-", i)), inPool(pairPool), CPU("800m")))
	}
	l.create(ctx, Pool(pairPool, Budget("1"), Key(apis.MinNodesAnnotationKey, "1")))
	l.scale(ctx, fleetPool, 5)
}

func (l *soakLoad) step(ctx context.Context) {
	if len(l.deck) == 0 {
		times := func(n int, move soakMove) []soakMove { return slices.Repeat([]soakMove{move}, n) }
		l.deck = slices.Concat(times(11, l.runJob), times(4, l.scaleFleet), times(2, l.scaleSlice), times(2, l.scaleWeb),
			times(1, l.addRack), times(2, l.drift), times(5, l.prioritize), times(3, l.protect))
		l.random.Shuffle(len(l.deck), func(i, j int) { l.deck[i], l.deck[j] = l.deck[j], l.deck[i] })
	}
	l.moves++
	l.deck[0](ctx)
	l.deck = l.deck[1:]
}

// end takes away what would rightly keep the cluster from coming to rest.
func (l *soakLoad) end(ctx context.Context) {
	for _, claim := range l.claims(ctx) {
		l.setProtection(ctx, claim, "null")
	}
	// Jobs may be waiting for it.
	l.scale(ctx, slicePool, sliceSize)
}

func (l *soakLoad) runJob(ctx context.Context) {
	pool, runTime := soakPools[l.random.IntN(len(soakPools))], time.Duration(5+l.random.IntN(25))*time.Second
	j := newJob(OnCompletion, inPool(pool), lasting(runTime), CPU("300m"))
	j.Name, j.Spec.TTLSecondsAfterFinished = fmt.Sprint("job-", l.moves), new(int32(30))
	soakLog("%s runs for %s in %s", j.Name, runTime, pool)
	l.create(ctx, j.Job)
}

func (l *soakLoad) scaleFleet(ctx context.Context) { l.scale(ctx, fleetPool, 1+l.random.IntN(8)) }

// scaleSlice takes only a complete slice down. Which nodes are a group is an open question while some are being launched.
func (l *soakLoad) scaleSlice(ctx context.Context) {
	pool := l.pool(ctx, slicePool)
	members := l.claims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: slicePool})
	complete := len(members) == sliceSize && lo.EveryBy(members, func(claim v1.NodeClaim) bool {
		return claim.DeletionTimestamp.IsZero() && inventory.IsTrue(&claim, v1.ConditionTypeInitialized)
	})
	l.scale(ctx, slicePool, lo.Ternary(*pool.Spec.Replicas > 0 && complete, 0, sliceSize))
}

func (l *soakLoad) scaleWeb(ctx context.Context) {
	// Few pods fit on fewer nodes than the floor.
	replicas := []int{2, 3, 5, 12, 15}[l.random.IntN(5)]
	soakLog("deployment %s scales to %d", webPool, replicas)
	l.patch(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: webPool}}, `{"spec":{"replicas":%d}}`, replicas)
}

func (l *soakLoad) addRack(ctx context.Context) {
	size, rack := 2+l.random.IntN(2), fmt.Sprint("rack-", l.moves)
	if len(l.claims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: racksPool})) > 6 {
		return
	}
	soakLog("%s arrives with %d nodes", rack, size)
	pool := l.pool(ctx, racksPool)
	for i := range size {
		claim := scheduling.NewNodeClaimTemplate(pool).ToNodeClaim()
		claim.Name, claim.Labels[RackLabel], claim.Spec.Requirements = fmt.Sprint(rack, "-", i), rack, pool.Spec.Template.Spec.Requirements
		l.create(ctx, claim)
	}
}

func (l *soakLoad) drift(ctx context.Context) {
	pool := soakPools[l.drifts%len(soakPools)]
	l.drifts++
	soakLog("%s drifts", pool)
	l.patch(ctx, &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: pool}}, `{"spec":{"template":{"metadata":{"labels":{"template":"v%d"}}}}}`, l.drifts)
}

func (l *soakLoad) prioritize(ctx context.Context) {
	value := []string{`"100"`, `" +7"`, `"-5"`, `"high"`, "null"}[l.random.IntN(5)]
	if claim, ok := l.anyClaim(ctx); ok {
		soakLog("%s gets priority %s", claim.Name, value)
		l.patch(ctx, &claim, `{"metadata":{"annotations":{%q:%s}}}`, apis.DeprovisioningPriorityAnnotationKey, value)
	}
}

// protect moves do-not-disrupt to another node, so that it holds none for long.
func (l *soakLoad) protect(ctx context.Context) {
	chosen, _ := l.anyClaim(ctx)
	soakLog("only %s is protected", chosen.Name)
	for _, claim := range l.claims(ctx) {
		l.setProtection(ctx, claim, lo.Ternary(claim.Name == chosen.Name, `"true"`, "null"))
	}
}

func (l *soakLoad) setProtection(ctx context.Context, claim v1.NodeClaim, value string) {
	if name := claim.Status.NodeName; name != "" {
		l.patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, `{"metadata":{"annotations":{%q:%s}}}`, v1.DoNotDisruptAnnotationKey, value)
	}
}

// bootLostMachines makes up for the KWOK provider, which creates a Node from inside the controller and so can lose it
// to a fault. A real machine would boot regardless.
func (l *soakLoad) bootLostMachines(ctx context.Context) {
	for _, claim := range l.claims(ctx) {
		launched := inventory.Condition(&claim, v1.ConditionTypeLaunched)
		if !launched.IsTrue() || time.Since(launched.LastTransitionTime.Time) < 10*time.Second ||
			claim.Status.ProviderID == "" || claim.Status.NodeName != "" || !claim.DeletionTimestamp.IsZero() {
			continue
		}
		l.create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{
				Name:        strings.TrimPrefix(claim.Status.ProviderID, "kwok://"),
				Labels:      claim.Labels,
				Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"},
			},
			Spec:   corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: []corev1.Taint{v1.UnregisteredNoExecuteTaint}},
			Status: corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable, Phase: corev1.NodePending},
		})
	}
}

func (l *soakLoad) scale(ctx context.Context, name string, replicas int) {
	soakLog("%s scales to %d", name, replicas)
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
	l.patch(ctx, pool, `{"spec":{"replicas":%d}}`, replicas)
	l.lastVersion = pool.ResourceVersion
}

func (l *soakLoad) anyClaim(ctx context.Context) (v1.NodeClaim, bool) {
	position := l.random.Float64()
	all := l.claims(ctx)
	if len(all) == 0 {
		return v1.NodeClaim{}, false
	}
	return all[int(position*float64(len(all)))], true
}

func (l *soakLoad) claims(ctx context.Context, opts ...client.ListOption) []v1.NodeClaim {
	list := &v1.NodeClaimList{}
	insist(ctx, func() error { return l.kube.List(ctx, list, opts...) })
	return list.Items
}

func (l *soakLoad) pool(ctx context.Context, name string) *v1.NodePool {
	pool := &v1.NodePool{}
	insist(ctx, func() error { return l.kube.Get(ctx, client.ObjectKey{Name: name}, pool) })
	return pool
}

func (l *soakLoad) create(ctx context.Context, object client.Object) {
	insist(ctx, func() error { return client.IgnoreAlreadyExists(l.kube.Create(ctx, object)) })
}

func (l *soakLoad) patch(ctx context.Context, object client.Object, format string, args ...any) {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
	insist(ctx, func() error { return client.IgnoreNotFound(l.kube.Patch(ctx, object, patch)) })
}

// insist repeats a request that an API server may refuse because it has just started.
func insist(ctx context.Context, request func() error) {
	GinkgoHelper()
	Eventually(ctx, request).WithTimeout(soakPatience).Should(Succeed())
}
