package fetch

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// claimWarnings are the events among which a provider announces interruptions. Those of cluster-scoped objects are in
// the default namespace, and reading no other keeps a tenant from forging one.
var claimWarnings = optionalKind{
	resource: corev1.SchemeGroupVersion.WithResource("events"), example: &corev1.Event{}, namespace: metav1.NamespaceDefault,
	selector: "involvedObject.kind=NodeClaim,type!=Normal", trim: cache.TransformStripManagedFields(),
	absent: func(e runtime.Object) bool {
		event, ok := e.(*corev1.Event)
		return ok && inventory.InterruptionIn(event) == inventory.NotInterrupted
	},
	without: "not seeing interruptions, so that jobs get no signal before the cloud takes their machine and deleted nodes do not surge,",
}

// Interruptions reads the provider's notices: from an informer once it is registered, and otherwise from the API server.
// A nil one finds none.
type Interruptions struct {
	live     client.Reader
	informer *optionalInformer
}

// NewInterruptions takes a reader that goes to the API server.
func NewInterruptions(live client.Reader) *Interruptions { return &Interruptions{live: live} }

// Register implements operatorpkg's controller.Controller.
func (i *Interruptions) Register(_ context.Context, m manager.Manager) (err error) {
	i.informer, err = claimWarnings.addTo(m)
	return err
}

// Of returns the notices, if one of the NodeClaims is deleted. It neither waits nor fails, since no drain may hang on it.
func (i *Interruptions) Of(ctx context.Context, claims ...*v1.NodeClaim) inventory.Interruptions {
	switch {
	case i == nil || !slices.ContainsFunc(claims, func(claim *v1.NodeClaim) bool { return claim.DeletionTimestamp != nil }):
		return inventory.Interruptions{}
	case i.informer == nil:
		selector := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie(claimWarnings.selector)}
		events, err := Items[*corev1.Event](ctx, i.live, "events", &corev1.EventList{}, client.InNamespace(claimWarnings.namespace), selector)
		found := inventory.InterruptionsIn(events)
		found.Unread = err != nil
		return found
	default:
		events, _ := lo.FromAnySlice[*corev1.Event](i.informer.informer.GetStore().List())
		found := inventory.InterruptionsIn(events)
		found.Unread = i.informer.refusal.Load() != nil || !i.informer.informer.HasSynced()
		return found
	}
}
