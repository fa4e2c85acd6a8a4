// Package engine has the one goroutine that owns the ledger of removals. Everything else asks it for a plan, writes what
// that says, and reports back by events. It works only when it is asked, and all who ask at once share one cycle.
package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// inboxSize lets events be reported without a wait while a cycle runs.
const inboxSize = 4096

// ErrStopped is the answer of an engine whose context has ended.
var ErrStopped = errors.New("the engine has stopped")

// Core is what core keeps in its memory about nodes. The companion has no such thing.
type Core interface {
	Observe(*inventory.Inventory) map[types.UID]decide.ObservedNode
}

// Role is for a controller whose NodeClass kinds change while it runs.
type Role interface {
	// Kinds waits until they are known. Its result is comparable, and stays equal for as long as the kinds do.
	Kinds(context.Context) fetch.NodeClasses
}

// Config is what an engine works with. Core and Role may be nil.
type Config struct {
	Source fetch.Source
	// Live goes to the API server. The engine uses it only to read the stored records before its first cycle.
	Live         client.Reader
	KeepRemovals time.Duration
	Core         Core
	Role         Role
}

// Engine may be used from any goroutine, once Run has been started.
type Engine struct {
	config  Config
	inbox   chan message
	stopped chan struct{}
	// latest is weak because a plan keeps a copy of every pod in memory, which an idle controller should not.
	latest atomic.Pointer[weak.Pointer[removal.Plan]]
	// watching means that changes in the cluster bring cycles, without which no plan may be used twice.
	watching atomic.Bool
	// commits is shared by all who are about to commit a removal.
	commits sync.RWMutex
}

// message has one of its fields set, apart from at.
type message struct {
	at        time.Time
	event     removal.Event
	plan      chan answer[*removal.Plan]
	bid       *bid
	records   chan answer[[]*v1alpha1.NodeRemoval]
	writes    chan answer[removal.Writes]
	subscribe *subscriber
}

type answer[T any] struct {
	value T
	err   error
}

type bid struct {
	removal.Bid
	reply chan answer[[]pack.Unit]
}

// New returns an Engine that has not been started.
func New(config Config) *Engine {
	return &Engine{config: config, inbox: make(chan message, inboxSize), stopped: make(chan struct{})}
}

// Report passes on events. Whatever the caller asks afterwards is answered in the light of them.
func (e *Engine) Report(events ...removal.Event) {
	for _, event := range events {
		select {
		case e.inbox <- message{at: e.config.Source.Clock.Now(), event: event}:
		case <-e.stopped:
		}
	}
}

// Plan returns that of a cycle which begins after the call.
func (e *Engine) Plan(ctx context.Context) (*removal.Plan, error) {
	reply := make(chan answer[*removal.Plan], 1)
	return ask(ctx, e, message{plan: reply}, reply)
}

// Latest returns the last plan if that is no older than maxAge, and otherwise nil. It may lack the caller's own events.
func (e *Engine) Latest(maxAge time.Duration) *removal.Plan {
	latest := e.latest.Load()
	if latest == nil || !e.watching.Load() {
		return nil
	}
	if plan := latest.Value(); plan != nil && e.config.Source.Clock.Since(plan.Inventory.Now) <= maxAge {
		return plan
	}
	return nil
}

// Recent returns Latest, or else Plan.
func (e *Engine) Recent(ctx context.Context, maxAge time.Duration) (*removal.Plan, error) {
	if plan := e.Latest(maxAge); plan != nil {
		return plan, nil
	}
	return e.Plan(ctx)
}

// Decide returns the decisions of Plan.
func (e *Engine) Decide(ctx context.Context) (*decide.Decisions, error) {
	plan, err := e.Plan(ctx)
	if err != nil {
		return nil, err
	}
	return plan.Decisions, nil
}

// Admit decides afresh, and gives places under the cap to those of the offered units that may start.
func (e *Engine) Admit(ctx context.Context, offer removal.Bid) ([]pack.Unit, error) {
	reply := make(chan answer[[]pack.Unit], 1)
	return ask(ctx, e, message{bid: &bid{Bid: offer, reply: reply}}, reply)
}

// Records returns what an inventory that is built elsewhere needs of the ledger. It costs no cycle.
func (e *Engine) Records(ctx context.Context) ([]*v1alpha1.NodeRemoval, error) {
	reply := make(chan answer[[]*v1alpha1.NodeRemoval], 1)
	return ask(ctx, e, message{records: reply}, reply)
}

// Writes returns the records that are to be written or pruned. It costs no cycle.
func (e *Engine) Writes(ctx context.Context) (removal.Writes, error) {
	reply := make(chan answer[removal.Writes], 1)
	return ask(ctx, e, message{writes: reply}, reply)
}

// Committing is for whoever is about to commit a removal: from before it looks for a pause until its write has returned. The
// calls must not nest.
func (e *Engine) Committing() (done func()) {
	e.commits.RLock()
	return e.commits.RUnlock
}

// AwaitCommits returns once all have finished that were committing. Any that come later know what the caller has known.
func (e *Engine) AwaitCommits() {
	e.commits.Lock()
	defer e.commits.Unlock()
}

// Paused reports whether a pause keeps the pool of that name. It costs no cycle.
func (e *Engine) Paused(ctx context.Context, pool string) bool {
	now := e.config.Source.Clock.Now()
	return e.config.Source.Pauses.Read(ctx, now).On(pool, now) != nil
}

func ask[T any](ctx context.Context, e *Engine, question message, reply chan answer[T]) (value T, err error) {
	// Once the question has been sent, the nil channel leaves only the other cases.
	for inbox := e.inbox; ; {
		select {
		case inbox <- question:
			inbox = nil
		case a := <-reply:
			return a.value, a.err
		case <-ctx.Done():
			return value, ctx.Err()
		case <-e.stopped:
			return value, ErrStopped
		}
	}
}
