package engine

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
	"weak"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const (
	// restoreRetry is the time between two tries to read the records, while the API server refuses that.
	restoreRetry = time.Minute
	// restoreTimeout keeps a list that hangs from holding up every controller.
	restoreTimeout = time.Minute
)

// loop is the state of the engine's goroutine.
type loop struct {
	engine *Engine
	source fetch.Source
	ledger *removal.Ledger
	// restored means that the ledger has the stored records. Until then, the next try is at restoreAt.
	restored    bool
	restoreAt   time.Time
	subscribers []*subscriber
}

// Run answers until the context ends. It may be called once.
func (e *Engine) Run(ctx context.Context) {
	defer close(e.stopped)
	l := &loop{engine: e, source: e.config.Source, ledger: removal.NewLedger(e.config.KeepRemovals)}
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-e.inbox:
			batch := []message{first}
			for range len(e.inbox) {
				batch = append(batch, <-e.inbox)
			}
			l.serve(ctx, batch)
		}
	}
}

// serve takes all the messages that were waiting. Their events come first, so that one cycle answers all who ask.
func (l *loop) serve(ctx context.Context, batch []message) {
	l.followRole(ctx)
	for _, m := range batch {
		if m.event != nil {
			l.ledger.Apply(m.event, m.at)
			// No object shows who has deleted a static pool's node, so its record does not wait for a cycle.
			if _, deleted := m.event.(removal.Deleted); deleted {
				l.wake(sets.New(removal.WriteRecords))
			}
		} else if m.subscribe != nil {
			l.subscribers = append(l.subscribers, m.subscribe)
		}
	}
	restore := sync.OnceValue(func() error { return l.restore(ctx) })
	cycle := func() (*removal.Plan, error) {
		if err := restore(); err != nil {
			return nil, err
		}
		return l.cycle(ctx)
	}
	shared := sync.OnceValues(cycle)
	for _, m := range batch {
		switch {
		case m.plan != nil:
			plan, err := shared()
			m.plan <- answer[*removal.Plan]{plan, err}
		case m.bid != nil:
			// Each bid needs decisions that count the places which the one before it has got.
			var admitted []pack.Unit
			plan, err := cycle()
			if err == nil {
				admitted = l.ledger.Admit(plan.Decisions, m.bid.Bid)
			}
			m.bid.reply <- answer[[]pack.Unit]{admitted, err}
		case m.records != nil:
			err := restore()
			m.records <- answer[[]*v1alpha1.NodeRemoval]{l.ledger.Records(), err}
		case m.writes != nil:
			err := restore()
			m.writes <- answer[removal.Writes]{l.ledger.Writes(l.source.Clock.Now()), err}
		}
	}
}

// cycle calls neither the API server nor the cloud.
func (l *loop) cycle(ctx context.Context) (_ *removal.Plan, err error) {
	// As in a controller's reconcile, a panic fails the pass. It must not end the process that also launches nodes.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("deciding, panic: %v\n%s", cause, debug.Stack())
		}
	}()
	// 1. Load the inventory from the cache. The events have been applied, so it is at least as new as they are.
	inv, err := l.source.Cluster(ctx, l.ledger.Records())
	if err != nil {
		return nil, err
	}
	var fromCore map[types.UID]decide.ObservedNode
	if core := l.engine.config.Core; core != nil {
		fromCore = core.Observe(inv)
	}
	// 2. Bring the ledger up to date with it.
	observed := l.ledger.Follow(inv, fromCore)
	// 3. Decide.
	decisions := decide.Decide(inv, observed)
	// 4. Note what has been decided, and find each removal's next action.
	plan := l.ledger.Settle(decisions)
	// 5. Publish the plan.
	l.engine.latest.Store(new(weak.Make(plan)))
	l.wake(plan.Due)
	logOutcomes(ctx, plan.Finished)
	return plan, nil
}

// followRole begins a new ledger when the kinds change. The nodes of a kind that is given up have not gone, and the
// records of one that is taken over are another controller's until they have been read.
func (l *loop) followRole(ctx context.Context) {
	role := l.engine.config.Role
	if role == nil {
		return
	}
	if kinds := role.Kinds(ctx); kinds != l.source.NodeClasses {
		l.source.NodeClasses, l.ledger = kinds, removal.NewLedger(l.engine.config.KeepRemovals)
		l.restored, l.restoreAt = false, time.Time{}
	}
}

// restore reads the records that an earlier run has stored. Without the right to do so, all goes on that needs none.
// Any other failure may pass in a moment, and nothing is decided before it has.
func (l *loop) restore(ctx context.Context) error {
	now := l.source.Clock.Now()
	if l.restored || now.Before(l.restoreAt) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	switch stored, err := fetch.Removals(ctx, l.engine.config.Live); {
	case apierrors.IsForbidden(err):
		log.FromContext(ctx).Error(err, "not pacing rollouts or finishing groups until NodeRemovals may be listed")
		l.restoreAt = now.Add(restoreRetry)
		l.ledger.Apply(removal.NotRestored{Refusal: err.Error()}, now)
	case err != nil:
		return err
	default:
		l.restored = true
		l.ledger.Apply(removal.Restored{Records: lo.Filter(stored, func(r *v1alpha1.NodeRemoval, _ int) bool {
			return l.source.NodeClasses.Has(schema.ParseGroupKind(r.Spec.NodeClassKind))
		})}, now)
	}
	return nil
}

// logOutcomes leaves a trace of each removal even where its record is refused.
func logOutcomes(ctx context.Context, finished []*v1alpha1.NodeRemoval) {
	const maxNames = 10
	for _, r := range finished {
		nodes := lo.Map(r.Spec.Nodes, func(n v1alpha1.Node, _ int) string { return cmp.Or(n.Node, n.NodeClaim) })
		pods := lo.FilterMap(r.Status.Pods, func(p v1alpha1.Pod, _ int) (string, bool) { return p.Namespace + "/" + p.Name, p.Evicted })
		log.FromContext(ctx).Info("removal finished", "NodeRemoval", r.Name, "pool", r.Spec.NodePool, "nodes", words.Some(nodes, maxNames),
			"cause", r.Spec.Cause, "outcome", string(r.Status.Phase), "message", r.Status.Message, "evicted", words.Some(pods, maxNames))
	}
}
