package fetch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

var disruptionPauses = optionalKind{
	resource: v1alpha1.GroupVersion.WithResource("disruptionpauses"), example: &v1alpha1.DisruptionPause{},
	without: "acting as if all disruption were paused",
}

// Pauses reads the DisruptionPauses: from an informer once it is registered, and otherwise from the API server. A nil one
// finds none.
type Pauses struct {
	live     client.Reader
	informer *optionalInformer
	// unreadSince is nil while they can be read.
	unreadSince atomic.Pointer[time.Time]
	// changes has a channel for each caller of Changes.
	changes []chan event.GenericEvent
	lock    sync.Mutex
}

// NewPauses takes a reader that goes to the API server.
func NewPauses(live client.Reader) *Pauses { return &Pauses{live: live} }

// Register implements operatorpkg's controller.Controller.
func (p *Pauses) Register(_ context.Context, m manager.Manager) (err error) {
	kind := disruptionPauses
	kind.onAccessChange = p.announce
	if p.informer, err = kind.addTo(m); err != nil {
		return err
	}
	_, err = p.informer.informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { p.announce() }, UpdateFunc: func(_, _ any) { p.announce() }, DeleteFunc: func(any) { p.announce() },
	})
	return err
}

// Read returns the pauses, or why they cannot be read.
func (p *Pauses) Read(ctx context.Context, now time.Time) inventory.Pauses {
	if p == nil {
		return inventory.Pauses{}
	}
	items, err := p.list(ctx)
	if err == nil {
		p.unreadSince.Store(nil)
		return inventory.Pauses{Items: items}
	}
	p.unreadSince.CompareAndSwap(nil, &now)
	return inventory.Pauses{Unread: err.Error(), UnreadSince: lo.FromPtrOr(p.unreadSince.Load(), now)}
}

func (p *Pauses) list(ctx context.Context) ([]*v1alpha1.DisruptionPause, error) {
	if p.informer == nil {
		return Items[*v1alpha1.DisruptionPause](ctx, p.live, "disruptionpauses", &v1alpha1.DisruptionPauseList{})
	}
	store, err := p.informer.store(ctx)
	if err != nil {
		return nil, err
	}
	items, _ := lo.FromAnySlice[*v1alpha1.DisruptionPause](store.List())
	return items, nil
}

// Changes returns a source that calls the handler when a pause comes, changes or goes.
func (p *Pauses) Changes(onChange handler.EventHandler) source.Source {
	changes := make(chan event.GenericEvent, 1)
	if p != nil {
		p.lock.Lock()
		defer p.lock.Unlock()
		p.changes = append(p.changes, changes)
	}
	return source.Channel(changes, onChange)
}

// announce never waits: a reader whose channel is full is about to look.
func (p *Pauses) announce() {
	p.lock.Lock()
	defer p.lock.Unlock()
	for _, changes := range p.changes {
		select {
		case changes <- event.GenericEvent{Object: &v1alpha1.DisruptionPause{}}:
		default:
		}
	}
}
