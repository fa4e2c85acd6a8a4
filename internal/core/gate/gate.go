// Package gate stands between core's queue and the API server. It has no rule of its own: before each delete it reads
// what removal.Next says, and answers the queue in the errors that the queue understands.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/apply/deletes"
	"github.com/karpenter-scaledown/scaledown/internal/apply/records"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/core/commands"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

const (
	// renewAfter is far below the age at which core's queue gives a command up.
	renewAfter = time.Minute
	// waitAge is how old a plan may be that has a delete wait on. The queue asks several times a second.
	waitAge = time.Second
	// bootAge is the same while replacements boot, when all that a plan can say is to give up a little sooner.
	bootAge = 5 * time.Second
)

// errWaiting has the queue try again in a second.
var errWaiting = errors.New("the removal has to wait")

// Gate is the client through which core creates and deletes NodeClaims.
type Gate struct {
	client.Client
	engine  *engine.Engine
	records *records.Writer
	clock   clock.PassiveClock
	queue   *coredisruption.Queue
}

// New takes a client that reads from the cache.
func New(kube client.Client, engine *engine.Engine, records *records.Writer, clk clock.PassiveClock) *Gate {
	return &Gate{Client: kube, engine: engine, records: records, clock: clk}
}

// Follow must be called before any controller runs. The queue is built on the Gate, and so comes later.
func (g *Gate) Follow(queue *coredisruption.Queue) { g.queue = queue }

// Delete lets the queue delete a NodeClaim only if the plan says so. Repair decides alone.
func (g *Gate) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	claim, ok := object.(*v1.NodeClaim)
	if ok && injection.GetControllerName(ctx) == core.LegacyRepairName {
		g.engine.Report(removal.Repairing{Claim: claim.UID})
	}
	if ok && injection.GetControllerName(ctx) == core.ExpirationName {
		return g.expire(ctx, claim, opts...)
	}
	if !ok || injection.GetControllerName(ctx) != g.queue.Name() {
		return g.Client.Delete(ctx, object, opts...)
	}
	command := g.commandOf(claim)
	if command == nil {
		return errUnknown(claim)
	}
	if commands.Reason(command) == core.Unhealthy {
		return g.Client.Delete(ctx, object, opts...)
	}
	defer g.engine.Committing()()
	plan, err := g.planFor(ctx, claim.UID)
	if err != nil {
		return err
	}
	g.renew(command, claim.UID, plan)
	r, known := plan.Of(claim.UID)
	switch n := plan.Node(claim.UID); {
	case n == nil:
		return apierrors.NewNotFound(schema.GroupResource{Group: coreapis.Group, Resource: "nodeclaims"}, claim.Name)
	case n.Deleting || r.Deleted.Has(claim.UID):
		// Only the Node may have been deleted so far.
		return g.Client.Delete(ctx, object, opts...)
	case r.Chosen:
		// The queue can get here a moment before the loop has reported the command.
		return errWaiting
	case !known || !r.Started() && !r.Record.Status.MustFinish:
		return errUnknown(claim)
	default:
		return g.carryOut(ctx, r, claim)
	}
}

func (g *Gate) carryOut(ctx context.Context, r removal.Removal, claim *v1.NodeClaim) error {
	switch r.Action {
	case removal.GiveUp:
		return giveUp(r.GivingUp)
	case removal.Record:
		if err := g.records.Commit(ctx, r); err != nil {
			return err
		}
		return deletes.NodeClaim(ctx, g.engine, g.Client, claim)
	case removal.Delete:
		err := deletes.NodeClaim(ctx, g.engine, g.Client, claim)
		if err == nil && r.Started() {
			deletes.Count(r.Counts...)
		}
		return err
	default:
		return errWaiting
	}
}

// planFor returns a fresh plan, unless a recent one has the NodeClaim wait for something that takes a while.
func (g *Gate) planFor(ctx context.Context, claim types.UID) (*removal.Plan, error) {
	if plan := g.engine.Latest(waitAge); plan != nil {
		r, _ := plan.Of(claim)
		if (r.Surge != nil || len(r.Hosts) > 0) && (r.Action == removal.Wait || r.Action == removal.ReleasePods) {
			return plan, nil
		}
	}
	return g.engine.Plan(ctx)
}

// renew keeps the queue from timing a command out during a surge. That timeout is meant for the replacements, which are
// ready; from here on max-surge-wait sets the limit. Of the deletes that run side by side, only the first node's does this.
func (g *Gate) renew(command *coredisruption.Command, claim types.UID, plan *removal.Plan) {
	if command.Candidates[0].NodeClaim.UID != claim || g.clock.Since(command.CreationTimestamp) <= renewAfter {
		return
	}
	if slices.ContainsFunc(commands.Claims(command), func(claim types.UID) bool {
		r, _ := plan.Of(claim)
		return r.Surge != nil && r.Surge.Step == surge.Wait
	}) {
		command.CreationTimestamp = g.clock.Now()
	}
}

// Get lets the queue give a command up while its replacement boots, and not only when it would delete.
func (g *Gate) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if _, isClaim := object.(*v1.NodeClaim); isClaim && injection.GetControllerName(ctx) == g.queue.Name() {
		for _, command := range commands.In(g.queue) {
			if commands.Reason(command) != core.Unhealthy && slices.Contains(commands.Replacements(command), key.Name) {
				if err := g.stillWanted(ctx, command); err != nil {
					return err
				}
			}
		}
	}
	return g.Client.Get(ctx, key, object, opts...)
}

func (g *Gate) stillWanted(ctx context.Context, command *coredisruption.Command) error {
	plan, err := g.engine.Recent(ctx, bootAge)
	if err != nil {
		return err
	}
	for _, claim := range commands.Claims(command) {
		// An older plan may have an earlier try for the same node, which had other replacements.
		if r, known := plan.Of(claim); known && len(r.GivingUp) > 0 && slices.Equal(r.Record.Status.Replacements, commands.Replacements(command)) {
			return giveUp(r.GivingUp)
		}
	}
	return nil
}

// giveUp has the queue give the command's nodes back.
func giveUp(why []decide.Blocker) error {
	return coredisruption.NewUnrecoverableError(fmt.Errorf("giving the removal up, %s", why[0].Summary()))
}

func errUnknown(claim *v1.NodeClaim) error {
	return coredisruption.NewUnrecoverableError(fmt.Errorf("not deleting nodeclaim %s, since no removal is known for it", claim.Name))
}

func (g *Gate) commandOf(claim *v1.NodeClaim) *coredisruption.Command {
	g.queue.RLock()
	defer g.queue.RUnlock()
	return g.queue.ProviderIDToCommand[claim.Status.ProviderID]
}
