package fencing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
)

const pollInterval = time.Second

// Pool is a NodePool under a fence. Each step reads the cluster anew, so a later command can take up where one stopped.
type Pool struct {
	cluster.Client
	*marks.Fence
	Name string
	// Patience is how long Karpenter has to see each write.
	Patience time.Duration
}

func TimeoutFlag(flags *pflag.FlagSet, value *time.Duration) {
	flags.DurationVar(value, "fence-timeout", 2*time.Minute, "How long stock Karpenter has to see each step of a removal")
}

// CarryOut raises the fence, deletes the nodes and lifts the fence. Where it cannot delete them all, it still lifts it.
func (f Pool) CarryOut(ctx context.Context, seen *v1.NodePool, resumed bool) (err error) {
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = exit.With(exit.Interrupted, "interrupted; %s", f.advice())
		}
	}()
	if !resumed {
		if err := raiseFence(ctx, f.Client, seen, f.Fence); err != nil {
			return err
		}
	}
	hindrance := f.deleteNodes(ctx)
	pool, err := f.End(ctx)
	if err != nil {
		return err
	}
	left := fence.Undeleted(pool, f.Fence)
	if len(left) == 0 && *pool.Spec.Replicas == f.Target() {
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
		cause, len(f.Nodes)-len(left), len(f.Nodes), *pool.Spec.Replicas, f.Target())
}

func (f Pool) deleteNodes(ctx context.Context) error {
	acknowledged, err := f.poll(ctx, func(ctx context.Context) (bool, error) {
		pool, err := f.nodePool(ctx)
		return err == nil && fence.Acknowledged(pool), err
	})
	if err != nil {
		return err
	} else if !acknowledged {
		return exit.Refuse("NodePool %s got no answer from Karpenter within %s; check that it is running", f.Name, f.Patience)
	}
	s, err := f.SnapshotWithoutVolumes(ctx, cluster.AsExtended)
	if err != nil {
		return err
	}
	_, pool, err := s.StaticPool(f.Name)
	if err != nil {
		return err
	}
	nodes, err := fence.ToDelete(pool, f.Fence)
	if err != nil {
		return exit.Refuse("%v", err)
	}
	for _, n := range nodes {
		if err := f.deleteNode(ctx, n.Claim); err != nil {
			return err
		}
	}
	return nil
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

// End lifts the fence once Karpenter has seen what was deleted, and returns the pool as it left it. It deletes nothing.
func (f Pool) End(ctx context.Context) (pool *inventory.Pool, _ error) {
	var noticedAt time.Time
	lifted, err := f.poll(ctx, func(ctx context.Context) (_ bool, err error) {
		if pool, err = f.readPool(ctx); err != nil {
			return false, err
		}
		// Where only the record has been dropped, this command is the last that knows the old limit.
		if !fence.Recorded(pool.NodePool, f.Fence) && fence.Unrecorded(pool.NodePool) == nil {
			return true, nil
		}
		replicas, readiness := fence.End(pool, f.Fence)
		if readiness == fence.Unseen || noticedAt.IsZero() {
			noticedAt = lo.Ternary(readiness == fence.Noticed, time.Now(), time.Time{})
		}
		if readiness == fence.Unseen || readiness == fence.Noticed && time.Since(noticedAt) < fence.SettleTime {
			return false, nil
		}
		if err := liftFence(ctx, f.Client, pool.NodePool, f.Fence, replicas); errors.Is(err, cluster.ErrPoolChanged) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		pool.Rescale(replicas)
		return true, nil
	})
	switch {
	case err != nil && exit.WithAdvice(err).Code == exit.NotFound:
		return nil, exit.With(exit.Failed, "NodePool %s has been deleted, and all its nodes go with it", f.Name)
	case err != nil:
		return nil, exit.With(exit.Failed, "%s; %s", exit.WithAdvice(err).Message, f.advice())
	case !lifted:
		return nil, exit.With(exit.TimedOut, "Karpenter has not seen the deleted nodes within %s, so check that it is running; %s", f.Patience, f.advice())
	}
	return pool, nil
}

func (f Pool) nodePool(ctx context.Context) (*v1.NodePool, error) {
	pool := &v1.NodePool{}
	if err := f.Get(ctx, client.ObjectKey{Name: f.Name}, pool); err != nil {
		return nil, fmt.Errorf("getting nodepool %s, %w", f.Name, err)
	}
	return pool, nil
}

// readPool leaves out the pods, which are most of a cluster.
func (f Pool) readPool(ctx context.Context) (_ *inventory.Pool, err error) {
	var objects inventory.Objects
	own := client.MatchingLabels{v1.NodePoolLabelKey: f.Name}
	if objects.NodePools, err = f.NodePools(ctx); err != nil {
		return nil, err
	}
	if objects.NodeClaims, err = f.NodeClaims(ctx, own); err != nil {
		return nil, err
	}
	if objects.Nodes, err = cluster.List[*corev1.Node](ctx, f.Client, "nodes", &corev1.NodeList{}, own); err != nil {
		return nil, err
	}
	_, pool, err := cluster.NewSnapshot(ctx, objects, cluster.AsExtended, time.Now()).StaticPool(f.Name)
	return pool, err
}

// poll reports whether the condition came true in time. It is no context's deadline, which could cut a write short.
func (f Pool) poll(ctx context.Context, condition wait.ConditionWithContextFunc) (done bool, err error) {
	end := time.Now().Add(f.Patience)
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (_ bool, err error) {
		done, err = condition(ctx)
		return done || time.Now().After(end), err
	})
	return done, err
}

func (f Pool) advice() string { return advice(f.Name, f.Fence) }
