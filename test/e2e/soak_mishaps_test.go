package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// These scripts change one thing, whatever else is going on.

func (e soakEpisode) failLaunches(ctx context.Context) {
	e.cloud.shortage.Store(1 + e.random.Int32N(3))
	// It needs a node to itself, so that there is a launch to fail.
	e.startJob(ctx, e.name, soakBatch, CPU("3500m"), lasting(5*time.Second))
	e.awaitUpTo(time.Minute, func() bool { return e.cloud.shortage.Load() <= 0 })
	e.cloud.shortage.Store(0)
}

func (e soakEpisode) failNode(ctx context.Context) {
	length := soakSeconds(e.random, 10, 60)
	if claim, ok := e.pickClaim(ctx, e.random.Float64()); ok {
		soakLog("%s is NotReady for %s", claim.Name, length)
		e.patch(ctx, soakNodeOf(claim), `{"metadata":{"labels":{"kwok.x-k8s.io/stage":"not-ready"}}}`)
		e.pause(length)
		e.patch(ctx, soakNodeOf(claim), `{"metadata":{"labels":{"kwok.x-k8s.io/stage":null}}}`)
	}
}

func (e soakEpisode) deleteNode(ctx context.Context) {
	if claim, ok := e.pickClaim(ctx, e.random.Float64()); ok {
		e.lose(ctx, claim, soakOneOf[client.Object](e.random, &claim, soakNodeOf(claim)))
	}
}

// expireNode adds a node to the pool whose nodes expire. It adds another if some other episode takes that one first.
func (e soakEpisode) expireNode(ctx context.Context) {
	for try := 0; ctx.Err() == nil; try++ {
		claim := soakClaimFor(e.pool(ctx, soakBrief), fmt.Sprint(e.name, "-", try))
		soakLog("%s arrives, to expire", claim.Name)
		e.create(ctx, claim)
		e.await(ctx, func() bool { return !e.get(ctx, claim) || claim.DeletionTimestamp != nil })
		if claim.DeletionTimestamp != nil && claim.DeletionTimestamp.Sub(claim.CreationTimestamp.Time) >= *claim.Spec.ExpireAfter.Duration {
			return
		}
	}
}

// stallDrain deletes a node whose pod takes an hour to shut down. A finalizer would not do: the pod would fail at once,
// and core does not wait for a pod that has ended.
func (e soakEpisode) stallDrain(ctx context.Context) {
	slow := Pod(Named(e.name), App(e.name), inPool(soakSlow), Annotated("pod-delete.stage.kwok.x-k8s.io/delay", "1h"))
	slow.Spec.TerminationGracePeriodSeconds = new(int64(time.Hour.Seconds()))
	e.create(ctx, slow)
	var host *corev1.Node
	stalled := false
	if e.awaitUpTo(2*time.Minute, func() bool { host = e.hostOf(ctx, e.name); return host != nil }) {
		claim := v1.NodeClaim{ObjectMeta: soakNamed(host.Labels[corev1.LabelHostname])}
		e.lose(ctx, claim, &claim)
		// The checker's two minutes do not run while a fault leaves the cluster without a leader.
		stalled = !e.awaitUpTo(4*time.Minute, func() bool { return e.hostOf(ctx, e.name) == nil })
	}
	soakLog("%s is deleted by force", e.name)
	soakInsist(ctx, func() error { return client.IgnoreNotFound(e.kube.Delete(ctx, slow, client.GracePeriodSeconds(0))) })
	if stalled {
		// The drain took a place under the cap. Give the other episodes time with all of it.
		e.pause(5 * time.Minute)
	}
}

// rollDaemonSet rolls twice, the second time when other episodes have closed their nodes.
func (e soakEpisode) rollDaemonSet(ctx context.Context) {
	for i := range 2 {
		soakLog("daemonset %s rolls", soakAgent)
		e.patch(ctx, &appsv1.DaemonSet{ObjectMeta: soakInDefault(soakAgent)}, `{"spec":{"template":{"metadata":{"labels":{"version":"%s-%d"}}}}}`, e.name, i)
		e.pause(soakSeconds(e.random, 15, 25))
	}
}

func (e soakEpisode) scaleConstrained(ctx context.Context) {
	e.scaleDeployment(ctx, soakSpread, 3+e.random.IntN(4))
	e.scaleDeployment(ctx, soakApart, 1+e.random.IntN(3))
	e.pause(soakSeconds(e.random, 20, 40))
	e.scaleDeployment(ctx, soakSpread, 1+e.random.IntN(2))
}

// scaleFillers also starts a job that needs most of a node, and that a filler could preempt or keep from its room.
func (e soakEpisode) scaleFillers(ctx context.Context) {
	for _, filler := range soakFillers {
		e.scaleDeployment(ctx, filler.name, e.random.IntN(3))
	}
	e.startJob(ctx, e.name, soakBatch, CPU("2500m"), lasting(soakSeconds(e.random, 10, 30)))
}

func (e soakEpisode) tightenPDB(ctx context.Context) {
	pdb := soakPDB(soakOneOf(e.random, soakWeb, soakFleet))
	usual, length := pdb.Spec.MaxUnavailable.IntVal, soakSeconds(e.random, 10, 30)
	soakLog("the PDB of %s allows nothing for %s", pdb.Name, length)
	e.patch(ctx, pdb, `{"spec":{"maxUnavailable":0}}`)
	e.pause(length)
	e.patch(ctx, pdb, `{"spec":{"maxUnavailable":%d}}`, usual)
}

// scheduleBudget gives a pool a budget of 0 in every other minute, for long enough to see a window begin or end.
func (e soakEpisode) scheduleBudget(ctx context.Context) {
	pool := &v1.NodePool{ObjectMeta: soakNamed(soakOneOf(e.random, soakWeb, soakFleet))}
	usual := e.pool(ctx, pool.Name).Spec.Disruption.Budgets[0].Nodes
	schedule := fmt.Sprintf("%d-59/2 * * * *", time.Now().UTC().Add(20*time.Second).Minute()%2)
	soakLog("%s has a budget of 0 for a minute at %q", pool.Name, schedule)
	e.patch(ctx, pool, `{"spec":{"disruption":{"budgets":[{"nodes":%q},{"nodes":"0","schedule":%q,"duration":"1m"}]}}}`, usual, schedule)
	e.pause(90 * time.Second)
	e.patch(ctx, pool, `{"spec":{"disruption":{"budgets":[{"nodes":%q}]}}}`, usual)
}

func (e soakEpisode) reapplyAny(ctx context.Context) {
	for _, pool := range []string{soakFleet, soakSlice, soakWeb, soakRacks, soakGang} {
		e.reapply(ctx, pool)
		e.pause(soakSeconds(e.random, 1, 8))
	}
}

// reapply puts a pool back as it would be in Git: with its spec, and with none but the user's annotations.
func (e soakEpisode) reapply(ctx context.Context, name string) {
	soakLog("%s is put back with kubectl replace", name)
	soakInsist(ctx, func() error {
		live := e.pool(ctx, name)
		manifest := v1.NodePool{TypeMeta: metav1.TypeMeta{APIVersion: "karpenter.sh/v1", Kind: "NodePool"}, ObjectMeta: soakNamed(name), Spec: live.Spec}
		// With the version, it does not undo what another episode has just changed.
		manifest.ResourceVersion = live.ResourceVersion
		manifest.Annotations = lo.PickByKeys(live.Annotations, soakPoolKeys)
		if output, err := e.own.Kubectl(ctx, bytes.NewReader(lo.Must(json.Marshal(manifest))), "replace", "--validate=false", "-f", "-"); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
}
