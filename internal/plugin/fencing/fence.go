// Package fencing makes the writes of a fence, through which nodes leave a static pool of stock Karpenter.
package fencing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
)

const (
	pollInterval = time.Second
	// graceTime is how long a command goes on after Ctrl-C, so as to leave no fence. A second Ctrl-C ends it at once.
	graceTime = 30 * time.Second
)

// Pool is a NodePool under a fence. Each step reads the cluster anew, so a later command can take up where one stopped.
type Pool struct {
	cluster.Client
	*marks.Fence
	Name string
	// Patience is how long Karpenter has to see each write.
	Patience time.Duration
}

// TimeoutFlag adds --fence-timeout.
func TimeoutFlag(flags *pflag.FlagSet, value *time.Duration) {
	flags.DurationVar(value, "fence-timeout", 2*time.Minute, "How long stock Karpenter has to see each step of a removal")
}

// CarryOut raises the fence, deletes the nodes and lifts the fence. Where it cannot delete them all, it still lifts it.
// Ctrl-C keeps all the nodes if it comes before the first delete, and otherwise lets the removal finish.
func (f Pool) CarryOut(interruptible context.Context, seen *v1.NodePool, resumed bool) (err error) {
	if err := interruptible.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(interruptible))
	defer cancel()
	defer context.AfterFunc(interruptible, func() { time.AfterFunc(graceTime, cancel) })()
	defer func() {
		switch {
		case err == nil || interruptible.Err() == nil || errors.Is(err, cluster.ErrPoolChanged):
		case ctx.Err() != nil:
			err = exit.With(exit.Interrupted, "interrupted; %s", f.advice())
		default:
			err = exit.With(exit.Interrupted, "%s", exit.WithAdvice(err))
		}
	}()
	if !resumed {
		if err := raiseFence(ctx, f.Client, seen, f.Fence); err != nil {
			return err
		}
	}
	nodes, hindrance := f.checkNodes(ctx, interruptible)
	if interruptible.Err() != nil {
		hindrance = exit.With(exit.Interrupted, "interrupted")
	}
	for i := 0; hindrance == nil && i < len(nodes); i++ {
		hindrance = f.deleteNode(ctx, nodes[i].Claim)
	}
	ending, err := f.End(ctx)
	if err != nil {
		return err
	}
	left := ending.Kept
	if len(left) == 0 && ending.Replicas == f.Target() {
		return nil
	}
	if hindrance == nil {
		hindrance = exit.Refuse("something else has changed NodePool %s", f.Name)
	}
	cause := exit.WithAdvice(hindrance)
	if len(left) == len(f.Nodes) {
		return exit.With(cause.Code, "%s; no node was removed, and the fence is lifted", cause)
	}
	return exit.With(exit.Failed, "%s; %d of %d nodes were deleted, the fence is lifted, and replicas is %d instead of %d",
		cause, len(f.Nodes)-len(left), len(f.Nodes), ending.Replicas, f.Target())
}

// checkNodes returns the nodes to delete. It keeps new pods off them first, so that what it then sees stays true. Only
// its reads are interruptible, since a taint whose write was cut short could land after the fence had been lifted.
func (f Pool) checkNodes(ctx, interruptible context.Context) ([]*inventory.Node, error) {
	if err := f.taintNodes(ctx); err != nil {
		return nil, err
	}
	bound := f.Clock.Now().Add(bindTime)
	acknowledged, err := f.poll(interruptible, func(ctx context.Context) (bool, error) {
		pool, err := f.nodePool(ctx)
		return err == nil && fence.Acknowledged(pool), err
	})
	if err != nil {
		return nil, err
	} else if !acknowledged {
		return nil, exit.Refuse("NodePool %s got no answer from Karpenter within %s; check that it is running", f.Name, f.Patience)
	}
	time.Sleep(bound.Sub(f.Clock.Now()))
	contents, err := f.Read(interruptible)
	if err != nil {
		return nil, err
	}
	contents.Objects.Pods = fence.WithArrivals(contents.Objects.Pods)
	_, pool, err := contents.Build(ctx, cluster.AsExtended).StaticPool(f.Name)
	if err != nil {
		return nil, err
	}
	nodes, err := fence.ToDelete(pool, f.Fence)
	if err != nil {
		return nil, exit.Refuse("%v", err)
	}
	return nodes, nil
}

// deleteNode looks at the pool first, because the fence can be undone at any moment and a delete cannot be locked to it.
func (f Pool) deleteNode(ctx context.Context, claim *v1.NodeClaim) error {
	pool, err := f.nodePool(ctx)
	if err != nil {
		return err
	}
	if err := fence.Breach(pool, f.Fence); err != nil {
		return exit.Refuse("%v", err)
	}
	if err := f.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting nodeclaim %s, %w", claim.Name, err)
	}
	return nil
}

// Ending is how a fence has left its pool.
type Ending struct {
	Replicas int64
	// Kept are those of the fence's nodes that were not deleted.
	Kept []*inventory.Node
}

// End lifts the fence once Karpenter has seen what was deleted, and reopens the other nodes. It deletes nothing.
func (f Pool) End(ctx context.Context) (Ending, error) {
	var ending Ending
	var noticedAt time.Time
	lifted, err := f.poll(ctx, func(ctx context.Context) (bool, error) {
		pool, err := f.readPool(ctx)
		if err != nil {
			return false, err
		}
		ending = Ending{Replicas: *pool.Spec.Replicas, Kept: fence.Undeleted(pool, f.Fence)}
		if err := f.untaint(ctx, ending.Kept); err != nil {
			return false, err
		}
		// Where only the record has been dropped, this command is the last that knows the old limit.
		if !fence.Recorded(pool.NodePool, f.Fence) && fence.Unrecorded(pool.NodePool) == nil {
			return true, nil
		}
		replicas, readiness := fence.End(pool, f.Fence)
		if readiness == fence.Unseen || noticedAt.IsZero() {
			noticedAt = lo.Ternary(readiness == fence.Noticed, f.Clock.Now(), time.Time{})
		}
		if readiness == fence.Unseen || readiness == fence.Noticed && f.Clock.Since(noticedAt) < fence.SettleTime {
			return false, nil
		}
		if err := liftFence(ctx, f.Client, pool.NodePool, f.Fence, replicas); errors.Is(err, cluster.ErrPoolChanged) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		ending.Replicas = replicas
		return true, nil
	})
	switch {
	case err != nil && exit.WithAdvice(err).Code == exit.NotFound:
		return Ending{}, exit.With(exit.Failed, "NodePool %s has been deleted, and all its nodes go with it", f.Name)
	case err != nil:
		return Ending{}, exit.With(exit.Failed, "%s; %s", exit.WithAdvice(err).Message, f.advice())
	case !lifted:
		return Ending{}, exit.With(exit.TimedOut, "Karpenter has not seen the deleted nodes within %s, so check that it is running; %s", f.Patience, f.advice())
	}
	return ending, nil
}

func (f Pool) nodePool(ctx context.Context) (*v1.NodePool, error) {
	pool := &v1.NodePool{}
	if err := f.Get(ctx, client.ObjectKey{Name: f.Name}, pool); err != nil {
		return nil, fmt.Errorf("getting nodepool %s, %w", f.Name, err)
	}
	return pool, nil
}

func (f Pool) readPool(ctx context.Context) (*inventory.Pool, error) {
	s, err := f.Glance(ctx, f.Name)
	if err != nil {
		return nil, err
	}
	_, pool, err := s.StaticPool(f.Name)
	return pool, err
}

// poll reports whether the condition came true in time. It uses no context's deadline, which could cut a write short.
func (f Pool) poll(ctx context.Context, condition wait.ConditionWithContextFunc) (done bool, err error) {
	end := f.Clock.Now().Add(f.Patience)
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (_ bool, err error) {
		done, err = condition(ctx)
		return done || f.Clock.Now().After(end), err
	})
	return done, err
}

func (f Pool) advice() string { return advice(f.Name, f.Fence) }
