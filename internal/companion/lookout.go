package companion

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// lookout sets the companion's role from the extension's Lease. It polls, because a Lease that runs out makes no event.
type lookout struct {
	cache    client.Reader
	recorder events.Recorder
	role     *role
	// onChange is called when the role changes.
	onChange func(context.Context)

	leases *presence.Reader
	// lastRead is when the Leases were last read, and failing is set if a later try has failed.
	lastRead time.Time
	failing  bool
}

func (l *lookout) Register(_ context.Context, m manager.Manager) (err error) {
	if l.leases, err = presence.NewReader(m.GetConfig()); err != nil {
		return err
	}
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(log.IntoContext(ctx, m.GetLogger()), l.look, presence.Interval)
		return nil
	}))
}

func (l *lookout) look(ctx context.Context) {
	ceded := l.cededKinds(ctx)
	pools := &v1.NodePoolList{}
	if err := l.cache.List(ctx, pools, client.UnsafeDisableDeepCopy); err != nil || ctx.Err() != nil {
		return // The cache fails only while the companion shuts down.
	}
	kindOf := func(pool v1.NodePool) schema.GroupKind { return pool.Spec.Template.Spec.NodeClassRef.GroupKind() }
	keepsPool := slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool { return !ceded.Has(kindOf(pool)) })
	now := share{ceded: ceded, standingDown: len(ceded) > 0 && !keepsPool && l.keepsNoNode(ctx, ceded)}
	before := l.role.set(now)
	if now.equal(before) {
		return
	}
	for kind := range before.ceded.Difference(ceded) {
		log.FromContext(ctx).Info("taking over, because the extension no longer renews its lease", "kind", kind.String())
	}
	for kind := range ceded.Difference(before.ceded) {
		log.FromContext(ctx).Info("standing down, because the extension runs in this cluster", "kind", kind.String())
	}
	for i, pool := range pools.Items {
		if ceded.Has(kindOf(pool)) && !before.ceded.Has(kindOf(pool)) {
			l.recorder.Publish(events.Event{
				InvolvedObject: &pools.Items[i], Type: corev1.EventTypeWarning, Reason: apis.EventCompanionStandingDown,
				Message: "The extension runs in this cluster, so the companion lifts its holds and stamps and stands down. " +
					lo.Ternary(now.standingDown, "It can be uninstalled", "It still serves the pools of other providers"),
			})
		}
	}
	l.onChange(ctx)
}

// keepsNoNode looks for another provider's NodeClaims, whose jobs need their holds even once their pool is deleted.
func (l *lookout) keepsNoNode(ctx context.Context, ceded sets.Set[schema.GroupKind]) bool {
	claims := &v1.NodeClaimList{}
	return l.cache.List(ctx, claims, client.UnsafeDisableDeepCopy) == nil &&
		lo.EveryBy(claims.Items, func(claim v1.NodeClaim) bool { return ceded.Has(claim.Spec.NodeClassRef.GroupKind()) })
}

// cededKinds returns the NodeClass kinds whose extension has a fresh Lease. In doubt there are none, because a hold
// too many is soon lifted, and a job cannot be brought back.
func (l *lookout) cededKinds(ctx context.Context) sets.Set[schema.GroupKind] {
	limited, cancel := context.WithTimeout(ctx, 2*presence.Interval)
	defer cancel()
	leases, err := l.leases.List(limited)
	if err != nil {
		if !l.failing && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "failed looking for the extension, so the companion protects as if none ran")
		}
		l.failing = true
		// One request that fails says nothing against a renewal that still counts.
		if !errors.Is(err, presence.ErrForbidden) && time.Since(l.lastRead) < presence.Duration {
			return l.role.current.Load().ceded
		}
		return nil
	}
	l.lastRead, l.failing = time.Now(), false
	ceded := sets.New[schema.GroupKind]()
	for _, lease := range leases.Items {
		if lease.Controller == presence.Extension && lease.Running() {
			for _, kind := range lease.NodeClasses {
				ceded.Insert(schema.GroupKind(kind))
			}
		}
	}
	return ceded
}
