package e2e

import (
	"context"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	soakStartTimeKey = "sim.karpenter.sh/start-time"
	soakStartTime    = "4s"
	// soakSurgeWait leaves a successor time to get a new node.
	soakSurgeWait = 40 * time.Second
	// soakBlockedDrain is how long a surger's PDB holds a drain before someone steps in.
	soakBlockedDrain = 5 * time.Second
)

// A soakSurger is a Deployment of one replica that asks for surges. With neither number it has no PDB.
type soakSurger struct {
	name, pool                   string
	minAvailable, maxUnavailable *intstr.IntOrString
}

var soakSurgers = append(lo.FlatMap([]string{soakFleet, soakWeb}, func(pool string, _ int) []soakSurger {
	return []soakSurger{
		{name: pool + "-min-one", pool: pool, minAvailable: new(intstr.FromInt32(1))},
		{name: pool + "-min-all", pool: pool, minAvailable: new(intstr.FromString("100%"))},
		{name: pool + "-max-none", pool: pool, maxUnavailable: new(intstr.FromInt32(0))},
		{name: pool + "-bare", pool: pool},
	}
}), soakSurger{name: soakMetal + "-bare", pool: soakMetal})

func (s soakSurger) guarded() bool { return s.minAvailable != nil || s.maxUnavailable != nil }

func (s soakSurger) create(ctx context.Context, c soakClient) {
	options := []PodOption{inPool(s.pool), CPU("50m"), Annotated(soakStartTimeKey, soakStartTime)}
	// In fleet it is the pool that asks.
	if s.pool != soakFleet {
		options = append(options, Annotated(apis.SurgeAnnotationKey, "true"))
	}
	c.create(ctx, deployment(s.name, 1, options...))
	if s.guarded() {
		c.create(ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: soakInDefault(s.name),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: soakApp(s.name), MinAvailable: s.minAvailable, MaxUnavailable: s.maxUnavailable},
		})
	}
}

func soakReleased(pod corev1.Pod) bool {
	return lo.HasKey(pod.Annotations, marks.SurgeReleasedAnnotationKey)
}

func soakReady(pod corev1.Pod) bool {
	return lo.SomeBy(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// restart rolls a Deployment, unless its last restart had the same cause.
func (c soakClient) restart(ctx context.Context, name, cause string) {
	const key = "example.com/restarted-for"
	if d := (&appsv1.Deployment{ObjectMeta: soakInDefault(name)}); c.get(ctx, d) && d.Spec.Template.Annotations[key] != cause {
		soakLog("deployment %s is restarted for %s", name, cause)
		c.patch(ctx, d, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, key, cause)
	}
}

// unblockDrains restarts the surgers whose PDB holds a drain. Not every drain surges, so on a NotReady node or after
// a failed scale-down it would rightly never end. Released pods are left to Karpenter, and to the checker.
func (c soakClient) unblockDrains(ctx context.Context) {
	draining := lo.FilterMap(c.claims(ctx), func(claim v1.NodeClaim, _ int) (string, bool) {
		return claim.Status.NodeName, claim.Status.NodeName != "" && claim.DeletionTimestamp != nil && time.Since(claim.DeletionTimestamp.Time) > soakBlockedDrain
	})
	if len(draining) == 0 {
		return
	}
	pods := c.pods(ctx)
	for _, s := range soakSurgers {
		held, found := lo.Find(pods, func(pod corev1.Pod) bool {
			stays := pod.DeletionTimestamp == nil && !soakReleased(pod)
			return stays && pod.Labels["app"] == s.name && lo.Contains(draining, pod.Spec.NodeName)
		})
		if found && s.guarded() {
			c.restart(ctx, s.name, held.Name)
		}
	}
}

// upsetSurges does four things, each to some surger while its pod is released.
func (e soakEpisode) upsetSurges(ctx context.Context) {
	upsets := []func(context.Context, soakSurger){e.scaleInSurge, e.rollInSurge, e.deleteInSurge, e.stallSuccessor}
	for _, i := range e.random.Perm(len(upsets)) {
		if e.playing.Err() != nil {
			return
		}
		takeBack := func() {}
		if host := e.hostOf(ctx, soakOneOf(e.random, soakSurgers...).name); host != nil {
			takeBack = e.request(ctx, v1.NodeClaim{ObjectMeta: soakNamed(host.Labels[corev1.LabelHostname]), Status: v1.NodeClaimStatus{NodeName: host.Name}}, "true")
		}
		// A request can wait minutes for the cap, so any surge will do.
		var s soakSurger
		if e.awaitUpTo(soakTurnPatience, func() (found bool) { s, found = e.surging(ctx); return found }) {
			upsets[i](ctx, s)
		}
		takeBack()
	}
}

// surging finds a surger with a released pod whose successor is not Ready yet.
func (e soakEpisode) surging(ctx context.Context) (soakSurger, bool) {
	pods := e.pods(ctx)
	return lo.Find(soakSurgers, func(s soakSurger) bool {
		own := lo.Filter(pods, func(pod corev1.Pod, _ int) bool { return pod.Labels["app"] == s.name && pod.DeletionTimestamp == nil })
		return lo.SomeBy(own, soakReleased) && lo.EveryBy(own, func(pod corev1.Pod) bool { return soakReleased(pod) || !soakReady(pod) })
	})
}

func (e soakEpisode) scaleInSurge(ctx context.Context, s soakSurger) {
	e.scaleDeployment(ctx, s.name, soakOneOf(e.random, 0, 2))
	e.pause(soakSeconds(e.random, 2, 10))
	e.scaleDeployment(ctx, s.name, 1)
}

func (e soakEpisode) rollInSurge(ctx context.Context, s soakSurger) {
	e.restart(ctx, s.name, e.name)
	e.pause(soakSeconds(e.random, 2, 10))
}

func (e soakEpisode) deleteInSurge(ctx context.Context, s soakSurger) {
	soakLog("deployment %s is deleted", s.name)
	e.deleteFor(ctx, &appsv1.Deployment{ObjectMeta: soakInDefault(s.name)}, soakSeconds(e.random, 2, 10))
	s.create(ctx, e.soakClient)
}

// stallSuccessor keeps a successor from becoming Ready, until the surge has been given up.
func (e soakEpisode) stallSuccessor(ctx context.Context, s soakSurger) {
	startIn := func(length string) (released bool) {
		pods := e.podsOf(ctx, s.name)
		for _, pod := range pods {
			if pod.Annotations[soakStartTimeKey] != length {
				e.annotate(ctx, &pod, soakStartTimeKey, length)
			}
		}
		return lo.SomeBy(pods, soakReleased)
	}
	soakLog("the new pods of %s do not start", s.name)
	e.awaitUpTo(2*soakSurgeWait, func() bool { return !startIn("1h") })
	startIn(soakStartTime)
}
