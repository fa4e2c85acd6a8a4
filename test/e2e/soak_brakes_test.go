package e2e

import (
	"context"
	"fmt"
	"time"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// brake pauses one pool or all. It waits for the controller's word, as the command does, and resumes or lets it run out.
func (e soakEpisode) brake(ctx context.Context) {
	pause := &v1alpha1.DisruptionPause{ObjectMeta: soakNamed(e.name)}
	pause.Spec.NodePool, pause.Spec.For = soakOneOf(e.random, "", "", soakFleet, soakWeb), soakOneOf(e.random, "20s", "1h")
	soakLog("%s pauses %q for %s", e.name, pause.Spec.NodePool, pause.Spec.For)
	e.create(ctx, pause)
	e.await(ctx, func() bool { return !e.get(ctx, pause) || len(pause.Status.SeenBy) > 0 })
	e.pause(soakSeconds(e.random, 10, 30))
	e.delete(ctx, pause)
}

// limitRate has a pool drift under a rate.
func (e soakEpisode) limitRate(ctx context.Context) {
	e.driftUnder(ctx, "1/45s", apis.MaxRemovalRateAnnotationKey)
}

// shutWindows has a pool drift under windows that are shut for the next two minutes or so. The zone is 345 minutes ahead.
func (e soakEpisode) shutWindows(ctx context.Context) {
	opens := time.Now().UTC().Add((345 + 2) * time.Minute).Minute()
	e.driftUnder(ctx, fmt.Sprintf("%d * * * * for 5m in Asia/Kathmandu", opens), apis.RolloutWindowAnnotationKey, apis.ConsolidationWindowAnnotationKey)
}

func (e soakEpisode) driftUnder(ctx context.Context, value string, keys ...string) {
	pool := soakOneOf(e.random, soakFleet, soakWeb)
	for _, key := range keys {
		e.setKey(ctx, pool, key, value)
		defer e.setKey(ctx, pool, key, "")
	}
	// The checker gives a controller half a minute to hear of a key.
	e.pause(35 * time.Second)
	e.drift(ctx, pool, e.name)
	e.pause(150 * time.Second)
}
