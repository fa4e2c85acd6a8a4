// Package records writes the ledger's NodeRemovals, and prunes them.
package records

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/apply/deletes"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/debounce"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/prices"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	parallelWrites = 8
	// followUp brings the writes that were put off, to be made together.
	followUp = 3 * time.Second
	// checkPeriod is how soon a record that safety needs is written again after somebody has deleted it.
	checkPeriod = 30 * time.Second
)

// Writer stores records in the background. Only Commit makes anybody wait for a write.
type Writer struct {
	engine *engine.Engine
	// cache is for NodePools. NodeRemovals are never cached, since 5,000 of them would only take memory.
	cache  client.Client
	live   client.Reader
	clock  clock.PassiveClock
	prices prices.Cache

	// commits makes the members of a group, which core deletes side by side, share one write.
	commits   singleflight.Group
	checkedAt time.Time
}

// NewWriter returns a Writer. Without a cloud provider, the records have no prices.
func NewWriter(engine *engine.Engine, kube client.Client, live client.Reader, cloud cloudprovider.CloudProvider, clk clock.PassiveClock) *Writer {
	return &Writer{engine: engine, cache: kube, live: live, clock: clk, prices: prices.Cache{CloudProvider: cloud}}
}

// Name implements operatorpkg's controller.Controller.
func (w *Writer) Name() string { return "scaledown.records" }

// Reconcile makes the writes that are due. A failure is the ledger's to retry, and so never fails the pass.
func (w *Writer) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, w.Name())
	writes, err := w.engine.Writes(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	for _, record := range writes.Records {
		w.addPrices(ctx, record)
	}
	errs := make([]error, len(writes.Records))
	workqueue.ParallelizeUntil(ctx, parallelWrites, len(errs), func(i int) {
		if _, err := w.store(ctx, writes.Records[i]); !apierrors.IsConflict(err) {
			errs[i] = err
		}
	})
	if failures := lo.Compact(errs); len(failures) > 0 {
		log.FromContext(ctx).Error(failures[0], "failed storing NodeRemovals", "count", len(failures))
	}
	w.prune(ctx, writes.Expired)
	switch lost := w.findLost(ctx, writes.Needed); {
	case lost || len(writes.Records) > 0:
		return reconciler.Result{RequeueAfter: followUp}, nil
	case len(writes.Needed) > 0:
		return reconciler.Result{RequeueAfter: checkPeriod}, nil
	default:
		return reconciler.Result{}, nil
	}
}

// Commit stores that all the removal's nodes must go, and counts them. Whichever controller runs next then finishes it.
func (w *Writer) Commit(ctx context.Context, r removal.Removal) error {
	_, err, _ := w.commits.Do(r.Record.Name, func() (any, error) {
		record := r.Commitment(w.clock.Now())
		err := locked.Retry(func() error {
			stored, err := w.store(ctx, record)
			switch {
			case err == nil:
				deletes.Count(r.Counts...)
			case stored != nil && r.IsCommitment(stored):
				return nil
			case stored != nil:
				record.UID, record.ResourceVersion = stored.UID, stored.ResourceVersion
			}
			return err
		})
		for _, claim := range r.Claims() {
			w.engine.Report(removal.Called{Call: removal.Call{Verb: removal.Recording, Target: string(claim)}, Err: err})
		}
		return nil, err
	})
	return err
}

// StoreTurns writes the records that carry a rollout's turn, and returns once it has tried. The ledger stops a rollout
// whose turn could not be stored.
func (w *Writer) StoreTurns(ctx context.Context) error {
	if _, err := w.engine.Plan(ctx); err != nil {
		return err
	}
	writes, err := w.engine.Writes(ctx)
	for _, record := range writes.Records {
		if record.Status.Turn == nil {
			continue
		}
		// A conflict is with the background's write of the same turn.
		if _, failure := w.store(ctx, record); !apierrors.IsConflict(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// store writes a record, and tells the engine what the API server has afterwards. If that is not the version which the
// record was to replace, it writes nothing, and returns what is there with a conflict.
func (w *Writer) store(ctx context.Context, record *v1alpha1.NodeRemoval) (*v1alpha1.NodeRemoval, error) {
	stored := record.DeepCopy()
	err := w.write(ctx, stored)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		stored = &v1alpha1.NodeRemoval{}
		if err = w.live.Get(ctx, client.ObjectKeyFromObject(record), stored); err == nil {
			stored.ManagedFields = nil
			w.engine.Report(removal.Stored{Record: stored})
			return stored, apierrors.NewConflict(resource, record.Name, errors.New("it has been written since"))
		}
	}
	if err != nil {
		w.engine.Report(removal.NotStored{Name: record.Name, Refusal: err.Error(), MayHaveLanded: !deletes.Refused(err)})
		return nil, err
	}
	// The ledger compares with what was sent, or an admission webhook that edits records would bring endless writes.
	stored.Spec, stored.Status, stored.ManagedFields = record.Spec, record.Status, nil
	w.engine.Report(removal.Stored{Record: stored})
	return stored, nil
}

var resource = schema.GroupResource{Group: v1alpha1.Group, Resource: "noderemovals"}

func (w *Writer) write(ctx context.Context, record *v1alpha1.NodeRemoval) error {
	if record.ResourceVersion != "" {
		// The API server answers the update of a deleted object with a conflict if that names its UID.
		record.UID = ""
		if err := w.cache.Update(ctx, record); !apierrors.IsNotFound(err) {
			return err
		}
		record.ObjectMeta = metav1.ObjectMeta{Name: record.Name, Labels: record.Labels}
	}
	return w.cache.Create(ctx, record)
}

func (w *Writer) addPrices(ctx context.Context, record *v1alpha1.NodeRemoval) {
	pool := &v1.NodePool{}
	if w.cache.Get(ctx, client.ObjectKey{Name: record.Spec.NodePool}, pool) != nil {
		return
	}
	for i, node := range record.Spec.Nodes {
		if node.PricePerHour != "" {
			continue
		}
		claim := &v1.NodeClaim{}
		if w.cache.Get(ctx, client.ObjectKey{Name: node.NodeClaim}, claim) != nil || claim.UID != node.UID {
			// What the record has of a NodeClaim that is gone finds the list price.
			claim = &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: node.NodeClaim, Labels: map[string]string{
				corev1.LabelInstanceTypeStable: node.InstanceType, corev1.LabelTopologyZone: node.Zone, v1.CapacityTypeLabelKey: node.CapacityType,
			}}}
		}
		if price := w.prices.In(ctx, pool, claim, w.clock.Now()); price > 0 {
			record.Spec.Nodes[i].PricePerHour = strconv.FormatFloat(price, 'f', -1, 32)
		}
	}
}

// Register implements operatorpkg's controller.Controller.
func (w *Writer) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).
		Named(w.Name()).
		WatchesRawSource(singleton.Source()).
		WatchesRawSource(w.engine.Wakes(removal.WriteRecords, 0)).
		WithOptions(debounce.Options(followUp)).
		Complete(singleton.AsReconciler(w))
}
