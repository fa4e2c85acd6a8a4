package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

// A soakMove draws all its numbers before it looks at the cluster, so that a seed always gives the same moves.
type soakMove func(context.Context)

// soakLoad plays the everyday work of the cluster's users.
type soakLoad struct {
	soakClient
	random *rand.Rand
	// deck is dealt out before it is shuffled again, so that no move fails to come up.
	deck          []soakMove
	moves, drifts int
}

func newSoakLoad(c soakClient, seed int64) *soakLoad {
	return &soakLoad{soakClient: c, random: rand.New(rand.NewPCG(uint64(seed), 0))}
}

func soakOneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func soakSeconds(random *rand.Rand, least, most int) time.Duration {
	return time.Duration(least+random.IntN(most-least+1)) * time.Second
}

func (l *soakLoad) step(ctx context.Context) {
	if len(l.deck) == 0 {
		times := func(n int, move soakMove) []soakMove { return slices.Repeat([]soakMove{move}, n) }
		l.deck = slices.Concat(times(11, l.runJob), times(4, l.scaleFleet), times(2, l.scaleSlice), times(2, l.scaleWeb),
			times(1, l.addRack), times(2, l.driftNext), times(5, l.prioritize), times(3, l.protect))
		l.random.Shuffle(len(l.deck), func(i, j int) { l.deck[i], l.deck[j] = l.deck[j], l.deck[i] })
	}
	l.moves++
	l.deck[0](ctx)
	l.deck = l.deck[1:]
}

// end takes away what would rightly keep the cluster from coming to rest. It returns the version of its last write.
func (l *soakLoad) end(ctx context.Context) string {
	l.protectOnly(ctx, "")
	// Jobs may be waiting for it.
	return l.scale(ctx, soakSlice, soakSliceSize)
}

func (l *soakLoad) runJob(ctx context.Context) {
	pool, runTime := soakOneOf(l.random, soakFleet, soakWeb, soakSlice, soakRacks), soakSeconds(l.random, 5, 30)
	l.startJob(ctx, fmt.Sprint("job-", l.moves), pool, OnCompletion, lasting(runTime), CPU("300m"))
}

func (c soakClient) startJob(ctx context.Context, name, pool string, options ...PodOption) {
	j := newJob(append(options, inPool(pool), App(name))...)
	j.Name, j.Spec.TTLSecondsAfterFinished = name, new(int32(30))
	soakLog("%s starts in %s", name, pool)
	c.create(ctx, j.Job)
}

func (l *soakLoad) scaleFleet(ctx context.Context) { l.scale(ctx, soakFleet, 1+l.random.IntN(8)) }

// scaleSlice takes only a complete slice down. Which nodes are a group is an open question while some are being launched.
func (l *soakLoad) scaleSlice(ctx context.Context) {
	members := l.members(ctx, soakSlice)
	complete := len(members) == soakSliceSize && len(lo.Filter(members, soakServing)) == soakSliceSize
	l.scale(ctx, soakSlice, lo.Ternary(*l.pool(ctx, soakSlice).Spec.Replicas > 0 && complete, 0, soakSliceSize))
}

func (l *soakLoad) scaleWeb(ctx context.Context) {
	// Few pods fit on fewer nodes than the floor.
	l.scaleDeployment(ctx, soakWeb, soakOneOf(l.random, 1, 2, 4, 9, 12))
}

func (l *soakLoad) addRack(ctx context.Context) {
	size, rack := 2+l.random.IntN(2), fmt.Sprint("rack-", l.moves)
	rows := soakOneOf(l.random, []string{"a"}, []string{"b"}, []string{"a", "b"})
	if len(l.members(ctx, soakRacks)) > 6 {
		return
	}
	soakLog("%s arrives with %d nodes in rows %v", rack, size, rows)
	pool := l.pool(ctx, soakRacks)
	for i := range size {
		claim := soakClaimFor(pool, fmt.Sprint(rack, "-", i))
		claim.Labels[RackLabel], claim.Labels[soakRowLabel] = rack, rows[i%len(rows)]
		l.create(ctx, claim)
	}
}

// soakClaimFor returns a NodeClaim that no pod has asked for.
func soakClaimFor(pool *v1.NodePool, name string) *v1.NodeClaim {
	claim := scheduling.NewNodeClaimTemplate(pool).ToNodeClaim()
	claim.Name, claim.Spec.Requirements = name, pool.Spec.Template.Spec.Requirements
	claim.Annotations[soak.AddedAnnotationKey] = "true"
	return claim
}

func (l *soakLoad) driftNext(ctx context.Context) {
	pools := []string{soakFleet, soakWeb, soakSlice, soakRacks}
	l.drift(ctx, pools[l.drifts%len(pools)], fmt.Sprint("v", l.drifts))
	l.drifts++
}

func (l *soakLoad) prioritize(ctx context.Context) {
	value := soakOneOf(l.random, "100", " +7", "-5", "high", "")
	if claim, ok := l.pickClaim(ctx, l.random.Float64()); ok {
		soakLog("%s gets priority %q", claim.Name, value)
		l.annotate(ctx, &claim, apis.DeprovisioningPriorityAnnotationKey, value)
	}
}

// protect moves do-not-disrupt to another node, so that it holds none for long.
func (l *soakLoad) protect(ctx context.Context) {
	chosen, _ := l.pickClaim(ctx, l.random.Float64())
	soakLog("only %s is protected", chosen.Name)
	l.protectOnly(ctx, chosen.Name)
}

func (l *soakLoad) protectOnly(ctx context.Context, name string) {
	for _, claim := range l.claims(ctx) {
		if claim.Status.NodeName != "" {
			l.annotate(ctx, soakNodeOf(claim), v1.DoNotDisruptAnnotationKey, lo.Ternary(claim.Name == name, "true", ""))
		}
	}
}
