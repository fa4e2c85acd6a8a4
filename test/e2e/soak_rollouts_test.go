package e2e

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// These scripts have nodes replaced that have not drifted, and pace the replacements.

const (
	// soakRolloutPause is well above the 10 seconds by which the checker lets a pause seem short.
	soakRolloutPause = "20s"
	// soakDatabaseSize is the number of pods in vault and in store, each of which fills a node.
	soakDatabaseSize = 2
	// soakTurnPatience is how long a replacement is given to begin. It may have to wait for the cap, a pause and a leader.
	soakTurnPatience = 2 * time.Minute
)

// requestAny asks for any node's replacement. Half of the requests are taken back, at whatever stage they have reached.
func (e soakEpisode) requestAny(ctx context.Context) {
	takenBack, after := e.random.IntN(2) == 0, soakSeconds(e.random, 1, 25)
	if claim, ok := e.pickClaim(ctx, e.random.Float64()); ok {
		takeBack := e.request(ctx, claim, soakOneOf(e.random, "true", apis.ReplaceNow))
		if takenBack {
			e.pause(after)
			takeBack()
		}
	}
}

// request puts the key on the NodeClaim or on its Node.
func (e soakEpisode) request(ctx context.Context, claim v1.NodeClaim, value string) (takeBack func()) {
	object := soakOneOf[client.Object](e.random, &claim, soakNodeOf(claim))
	soakLog("%s is to be replaced, by %q on its %T", claim.Name, value, object)
	e.annotate(ctx, object, apis.ReplaceAnnotationKey, value)
	return func() {
		soakLog("%s is no longer to be replaced", claim.Name)
		e.annotate(ctx, object, apis.ReplaceAnnotationKey, "")
	}
}

// pauseRollouts gives one of the pools with domains a pause. If all had one always, few nodes would close for their jobs.
func (e soakEpisode) pauseRollouts(ctx context.Context) {
	pool := soakOneOf(e.random, soakFleet, soakWeb, soakRacks)
	e.setKey(ctx, pool, apis.RolloutPauseAnnotationKey, soakRolloutPause)
	e.pause(soakSeconds(e.random, 70, 100))
	e.setKey(ctx, pool, apis.RolloutPauseAnnotationKey, "")
}

// rollInTurns drifts a static and a dynamic pool that are large enough to have two domains.
func (e soakEpisode) rollInTurns(ctx context.Context) {
	e.fillBothRows(ctx)
	e.scaleDeployment(ctx, soakWeb, 9)
	for _, pool := range []string{soakFleet, soakWeb} {
		old := e.members(ctx, pool)
		e.drift(ctx, pool, e.name)
		e.awaitUpTo(soakTurnPatience, func() bool { return lo.EveryBy(old, func(claim v1.NodeClaim) bool { return e.deleted(ctx, claim) }) })
	}
}

// fillBothRows grows the fleet until it spans both rows. Each launch draws its row, so four nodes often share one.
func (e soakEpisode) fillBothRows(ctx context.Context) {
	for size := 4; size <= 8; size++ {
		e.scale(ctx, soakFleet, size)
		var members []v1.NodeClaim
		e.awaitUpTo(soakTurnPatience, func() bool {
			members = e.members(ctx, soakFleet)
			return len(members) >= size
		})
		if len(lo.UniqBy(members, func(claim v1.NodeClaim) string { return claim.Labels[soakRowLabel] })) > 1 {
			return
		}
	}
}

func (e soakEpisode) setKey(ctx context.Context, pool, key, value string) {
	soakLog("%s gets %s %q", pool, key, value)
	e.annotate(ctx, &v1.NodePool{ObjectMeta: soakNamed(pool)}, key, value)
}

// maintain replaces the nodes under a database in each of four ways. The pool never drifts, which would hide the cause.
func (e soakEpisode) maintain(ctx context.Context, pool string) {
	if pool == soakVault {
		e.scale(ctx, pool, soakDatabaseSize)
	}
	e.create(ctx, soakDatabasePDB(pool))
	e.create(ctx, deployment(pool, soakDatabaseSize, inPool(pool), CPU("3")))
	ways := []func(context.Context, string, []v1.NodeClaim){e.replaceByAge, e.replacePastBusyPDB, e.switchOver, e.changeMind}
	for _, i := range e.random.Perm(len(ways)) {
		var members []v1.NodeClaim
		atRest := func() bool {
			members = e.members(ctx, pool)
			running := lo.CountBy(e.podsOf(ctx, pool), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
			return running == soakDatabaseSize && len(members) == soakDatabaseSize &&
				lo.EveryBy(members, func(claim v1.NodeClaim) bool { return soakServing(claim, 0) && !soakChosen(claim) })
		}
		if e.awaitUpTo(soakTurnPatience, atRest) && e.playing.Err() == nil {
			ways[i](ctx, pool, members)
		}
	}
}

func (e soakEpisode) replaceByAge(ctx context.Context, pool string, members []v1.NodeClaim) {
	e.setKey(ctx, pool, apis.ReplaceAfterAnnotationKey, soakOneOf(e.random, "1m", time.Now().UTC().Format(time.RFC3339)))
	e.awaitUpTo(2*soakTurnPatience, func() bool {
		return !slices.ContainsFunc(members, func(claim v1.NodeClaim) bool { return !e.deleted(ctx, claim) })
	})
	e.setKey(ctx, pool, apis.ReplaceAfterAnnotationKey, "")
}

// replacePastBusyPDB adds a pod that never starts. The PDB would be open if it did.
func (e soakEpisode) replacePastBusyPDB(ctx context.Context, pool string, members []v1.NodeClaim) {
	late := Pod(Named(e.name+"-late"), App(pool))
	late.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/late"}}
	e.create(ctx, late)
	e.drainAgainstPDB(ctx, pool, members[0])
	e.delete(ctx, late)
}

// switchOver plays a database operator whose PDB allows nothing until a drain has begun.
func (e soakEpisode) switchOver(ctx context.Context, pool string, members []v1.NodeClaim) {
	e.annotate(ctx, soakDatabasePDB(pool), apis.OpensOnDrainAnnotationKey, "true")
	e.drainAgainstPDB(ctx, pool, members[0])
	e.annotate(ctx, soakDatabasePDB(pool), apis.OpensOnDrainAnnotationKey, "")
}

// drainAgainstPDB keeps the PDB closed until the node's drain has had time to break it.
func (e soakEpisode) drainAgainstPDB(ctx context.Context, pool string, claim v1.NodeClaim) {
	pdb := soakDatabasePDB(pool)
	soakLog("the PDB of %s closes", pool)
	e.patch(ctx, pdb, `{"spec":{"minAvailable":%d}}`, soakDatabaseSize)
	e.awaitUpTo(time.Minute, func() bool { return e.get(ctx, pdb) && pdb.Status.ObservedGeneration == pdb.Generation })
	e.request(ctx, claim, "true")
	e.awaitUpTo(soakTurnPatience, func() bool { return e.deleted(ctx, claim) })
	e.pause(soakSeconds(e.random, 5, 10))
	soakLog("the PDB of %s opens", pool)
	e.patch(ctx, pdb, `{"spec":{"minAvailable":%d}}`, soakDatabaseSize-1)
}

// changeMind takes a request back while the replacement boots.
func (e soakEpisode) changeMind(ctx context.Context, _ string, members []v1.NodeClaim) {
	claim := members[0]
	takeBack := e.request(ctx, claim, "true")
	e.awaitUpTo(soakTurnPatience, func() bool { return !e.get(ctx, &claim) || soakChosen(claim) })
	takeBack()
}

func (e soakEpisode) deleted(ctx context.Context, claim v1.NodeClaim) bool {
	latest := &v1.NodeClaim{ObjectMeta: soakNamed(claim.Name)}
	return !e.get(ctx, latest) || !latest.DeletionTimestamp.IsZero()
}

func soakChosen(claim v1.NodeClaim) bool {
	return claim.StatusConditions().IsTrue(v1.ConditionTypeDisruptionReason)
}

// soakDatabasePDB has a minAvailable, since with a maxUnavailable Kubernetes counts only the pods that have an owner.
func soakDatabasePDB(app string) *policyv1.PodDisruptionBudget {
	pdb := PDB(app, app)
	pdb.Spec.MinAvailable = new(intstr.FromInt32(soakDatabaseSize - 1))
	return pdb
}
