package companion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	presenceDelay = 200 * time.Millisecond
	// The extension answers a probe at once. A companion in charge asks briefly, and one that stands down allows for a
	// change of the extension's leader, whose Lease lasts 15 seconds.
	briefProbe, patientProbe = 3 * time.Second, 20 * time.Second
	// probePeriod is the time between the probes of a companion that stands down.
	probePeriod = 10 * time.Second
	// rewritePause keeps the companion from fighting a tool that takes its flags off again and again.
	rewritePause = 30 * time.Second
	// answersToStandDown keeps a tool that rewrites a NodePool at the wrong moment from passing for the extension.
	answersToStandDown = 3
)

// presence publishes the companion's flags on each NodePool, and decides its role. The extension takes those flags off
// at once. So while they stay it is not running, and a companion in charge need not write anything to know that.
type presence struct {
	kube     client.Client
	live     client.Reader
	recorder events.Recorder
	settings marks.Settings
	role     *role
	// onChange is called when the role changes.
	onChange func(context.Context)

	// published are the pools that have had our flags, or that we have tried to give them. It is nil until the first pass.
	published sets.Set[types.UID]
	nextProbe time.Time
}

func newPresence(kube client.Client, live client.Reader, recorder events.Recorder, settings marks.Settings, role *role, onChange func(context.Context)) *presence {
	return &presence{kube: kube, live: live, recorder: recorder, settings: settings, role: role, onChange: onChange}
}

func (p *presence) Reconcile(ctx context.Context) (reconciler.Result, error) {
	wasInCharge := !p.role.standingDown.Load()
	if wait := time.Until(p.nextProbe); wait > 0 {
		return reconciler.Result{RequeueAfter: wait}, nil
	}
	// Not from the cache, which may lack our own last write.
	pools, err := p.nodePools(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	var found bool
	if !wasInCharge || slices.ContainsFunc(pools, p.lostFlags) {
		patient := !wasInCharge || p.published == nil && p.extensionHasRun(ctx)
		// A probe that fails tells nothing, so the role stays as it is.
		if found, err = p.extensionRuns(ctx, pools, lo.Ternary(patient, patientProbe, briefProbe)); err != nil {
			found = !wasInCharge
		}
		if p.published != nil && wasInCharge {
			p.nextProbe = time.Now().Add(rewritePause)
		}
	}
	if ctx.Err() != nil {
		return reconciler.Result{}, nil
	}
	if p.role.set(!found); found == wasInCharge {
		p.announce(ctx, pools, found)
		p.onChange(ctx)
	}
	if found {
		p.nextProbe = time.Now().Add(probePeriod)
		if err := errors.Join(err, p.publish(ctx, marks.Settings{})); err != nil {
			return reconciler.Result{}, err
		}
		return reconciler.Result{RequeueAfter: probePeriod}, nil
	}
	return reconciler.Result{}, errors.Join(err, p.publish(ctx, p.settings))
}

func (p *presence) nodePools(ctx context.Context) ([]*v1.NodePool, error) {
	pools := &v1.NodePoolList{}
	if err := p.live.List(ctx, pools); err != nil {
		return nil, fmt.Errorf("listing nodepools, %w", err)
	}
	return lo.ToSlicePtr(pools.Items), nil
}

// lostFlags is true of a pool that should have a companion's flags by now.
func (p *presence) lostFlags(pool *v1.NodePool) bool {
	return !hasCompanionFlags(pool) && (p.published == nil || p.published.Has(pool.UID))
}

func hasCompanionFlags(pool *v1.NodePool) bool {
	settings, _ := marks.SettingsOf(pool)
	return settings.Companion != marks.Companion{}
}

// extensionRuns asks through one pool of each provider, since an extension answers only for its own.
func (p *presence) extensionRuns(ctx context.Context, pools []*v1.NodePool, timeout time.Duration) (bool, error) {
	pools = lo.UniqBy(pools, func(pool *v1.NodePool) schema.GroupKind { return pool.Spec.Template.Spec.NodeClassRef.GroupKind() })
	standingDown := p.role.standingDown.Load()
	if len(pools) == 0 {
		return standingDown, nil
	}
	cluster := probe.Cluster{Client: liveClient{Reader: p.live, Writer: p.kube}, NodePools: p.nodePools}
	if standingDown {
		return cluster.Answers(ctx, probe.Extension, pools, timeout)
	}
	for range answersToStandDown {
		if answered, err := cluster.Answers(ctx, probe.Extension, pools, timeout); !answered {
			return false, err
		}
	}
	rewritten, err := cluster.Answers(ctx, probe.Rewriter, pools, briefProbe)
	return !rewritten && err == nil, err
}

// extensionHasRun reports conditions that no companion has written, since its flags would be on the pools.
func (p *presence) extensionHasRun(ctx context.Context) bool {
	claims := &v1.NodeClaimList{}
	return p.kube.List(ctx, claims, client.UnsafeDisableDeepCopy) != nil || slices.ContainsFunc(claims.Items, func(claim v1.NodeClaim) bool {
		return inventory.Condition(&claim, apis.ConditionTypeDisruptionBlocked) != nil
	})
}

type liveClient struct {
	client.Reader
	client.Writer
}

// publish writes the flags, or with the zero value takes ours away and leaves the extension's.
func (p *presence) publish(ctx context.Context, settings marks.Settings) error {
	pools, err := p.nodePools(ctx)
	if err != nil {
		return err
	}
	p.published = sets.New[types.UID]()
	var errs []error
	for _, pool := range pools {
		p.published.Insert(pool.UID)
		changed := pool.DeepCopy()
		if marks.SetSettings(changed, settings); maps.Equal(changed.Annotations, pool.Annotations) || settings == (marks.Settings{}) && !hasCompanionFlags(pool) {
			continue
		}
		if err := p.kube.Patch(ctx, changed, marksPatch(pool, changed)); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("writing %s on nodepool %s, %w", marks.SettingsAnnotationKey, pool.Name, err))
		}
	}
	return errors.Join(errs...)
}

// marksPatch needs a lock only to take an annotation away, which can set the whole map to null.
func marksPatch(before, after *v1.NodePool) client.Patch {
	if len(after.Annotations) < len(before.Annotations) {
		return locked.Patch(before)
	}
	return client.MergeFrom(before)
}

func (p *presence) announce(ctx context.Context, pools []*v1.NodePool, standingDown bool) {
	if !standingDown {
		log.FromContext(ctx).Info("taking over, because the extension no longer answers")
		return
	}
	log.FromContext(ctx).Info("standing down, because the extension runs in this cluster")
	for _, pool := range pools {
		p.recorder.Publish(events.Event{
			InvolvedObject: pool, Type: corev1.EventTypeWarning, Reason: apis.EventCompanionStandingDown,
			Message: "The extension runs in this cluster, so the companion lifts its holds and stamps and stands down. It can be uninstalled",
		})
	}
}

func (p *presence) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named("companion.presence").
		WatchesRawSource(singleton.Source()).
		Watches(&v1.NodePool{}, debounce.After(presenceDelay, func(client.Object) bool { return true }), builder.WithPredicates(predicate.AnnotationChangedPredicate{})).
		WithOptions(debounce.Options(briefProbe)).
		Complete(singleton.AsReconciler(p))
}
