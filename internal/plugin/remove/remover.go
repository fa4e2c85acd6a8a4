package remove

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
)

const (
	maxReplans = 5
	// replanPause is the least time that a command gives another to finish, before it plans again.
	replanPause = 200 * time.Millisecond
)

// Remover shrinks a static pool by certain nodes, for remove and for scale.
type Remover struct {
	*cli.App
	cli.ChangeFlags
	fenceTimeout time.Duration
	// Stock means that the removal goes through a fence.
	Stock bool
	// Chosen is the plan of scale, which the removal must keep to.
	Chosen *plan.Forecast
}

// AddFlags adds the flags that remove and scale share.
func (r *Remover) AddFlags(cmd *cobra.Command) {
	r.Register(cmd.Flags(), "removal")
	fencing.TimeoutFlag(cmd.Flags(), &r.fenceTimeout)
}

// CheckFlags rejects a value that makes no sense.
func (r *Remover) CheckFlags() error {
	return cmp.Or(r.Check(), cli.CheckPositive("fence-timeout", r.fenceTimeout))
}

// Run removes the named nodes, and prints the outcome.
func (r *Remover) Run(ctx context.Context, kube cluster.Client, names []string) error {
	req, err := r.plan(ctx, kube, names)
	switch {
	case err != nil, !req.changes():
	case r.DryRun:
		err = cmp.Or(r.checkDryRun(req), req.checkRivals())
	default:
		req, err = r.carryOut(ctx, kube, names, req)
	}
	if err != nil {
		return err
	}
	return r.report(ctx, kube, req)
}

// Stay is the part of a repeated scale. It changes nothing, but still waits for the nodes that are going.
func (r *Remover) Stay(ctx context.Context, kube cluster.Client, s *cluster.Snapshot, pool *inventory.Pool) error {
	going := lo.Filter(pool.Nodes, func(n *inventory.Node, _ int) bool { return n.Deleting || n.Committed || n.Named })
	return r.report(ctx, kube, newRequest(s, pool, going))
}

func (r *Remover) report(ctx context.Context, kube cluster.Client, req *request) error {
	req.outcome.DryRun = r.DryRun
	if err := r.Format.Print(r.Out, req.outcome); err != nil || !r.Wait || r.DryRun || req.nodePool == nil {
		return err
	}
	return r.await(ctx, kube, req)
}

func (r *Remover) plan(ctx context.Context, kube cluster.Client, names []string) (*request, error) {
	contents, err := kube.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := contents.RequireLeases(); err != nil && !r.DryRun {
		return nil, err
	}
	s := contents.Build(ctx, cluster.AsExtended)
	if req := resumption(s, names); req != nil && r.Stock {
		return req, nil
	}
	req, err := requestFor(s, names, r.IgnoreNotFound, r.Stock)
	if err != nil || req.nodePool == nil {
		return req, err
	}
	if err := r.foresee(ctx, kube, s, req); err != nil || r.Chosen == nil {
		return req, err
	}
	return req, req.keepTo(r.Chosen)
}

func (r *Remover) foresee(ctx context.Context, kube cluster.Client, s *cluster.Snapshot, req *request) error {
	if len(req.fresh) > 0 {
		then, err := kube.Complete(ctx, req.written(s.Contents), cluster.AsExtended)
		if err != nil {
			return err
		}
		if err := req.foresee(then); err != nil {
			return err
		}
	}
	// A fence is also refused where a stopped extension has only been asked for the nodes.
	if _, pool, _ := s.Pool(req.nodePool.Name); r.Stock && (len(req.fresh) > 0 || pool.NamedForRemoval > 0) {
		var err error
		if req.fence, err = fence.Plan(pool, req.fresh); err != nil {
			return exit.Refuse("%v", err)
		}
	}
	if len(req.fresh) > 0 {
		req.outcome.Warnings = append(req.outcome.Warnings, gitOpsWarnings(req, req.outcome.Replicas.After)...)
	}
	return nil
}

// carryOut returns the request as it was written.
func (r *Remover) carryOut(ctx context.Context, kube cluster.Client, names []string, confirmed *request) (*request, error) {
	if !r.Yes {
		shown := preview{confirmed.outcome}
		if err := r.Confirm(ctx, shown, shown.question()); err != nil {
			return nil, err
		}
	}
	// A fence that stands must be finished, whatever has been installed since.
	if !confirmed.resumed {
		if err := r.checkController(confirmed.nodePool, r.AwaitExtension(ctx, kube, confirmed.nodePool, r.ProbeTimeout)); err != nil {
			return nil, err
		}
	}
	// The question and the renewal took time, in which a pod may have come to protect a node.
	var tried *request
	for attempt := 1; ; attempt++ {
		req, err := r.plan(ctx, kube, names)
		if err == nil {
			err = checkReplan(confirmed, tried, req)
		}
		if err != nil || !req.changes() {
			return req, err
		}
		if len(req.rivals) == 0 {
			tried = req
			if err := r.write(ctx, kube, req); !errors.Is(err, cluster.ErrPoolChanged) {
				req.outcome.previewed = !r.Yes
				return req, err
			}
		}
		if attempt == maxReplans {
			return nil, cmp.Or(req.checkRivals(),
				exit.Refuse("NodePool %s keeps changing; nothing was changed, run the command again", confirmed.nodePool.Name))
		}
		// Two commands that have backed off from each other must not meet again.
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-r.Clock.After(wait.Jitter(replanPause, 4)):
		}
	}
}

// checkReplan fails unless a new plan keeps to the one that was confirmed. Tried is the last whose write was withdrawn.
func checkReplan(confirmed, tried, req *request) error {
	switch {
	case tried != nil && tried.fence == nil && len(req.fresh) < len(tried.fresh) && !settled(req):
		return exit.With(exit.Failed, "NodePool %s changed while its nodes were marked, and some are going though this command did not lower "+
			"replicas, so they may be replaced; see kubectl scaledown why --nodepool=%[1]s", tried.nodePool.Name)
	case !req.changes():
		return nil
	case confirmed.resumed && !req.resumed:
		return exit.Refuse("the fence of NodePool %s has been lifted meanwhile; nothing was changed, run the command again", req.nodePool.Name)
	case !cluster.UIDsOf(confirmed.fresh).IsSuperset(cluster.UIDsOf(req.fresh)):
		return exit.Refuse("the nodes to remove have changed since they were confirmed; nothing was changed, run the command again")
	}
	return nil
}

// settled reports whether the pool launches nothing for the nodes that are going.
func settled(req *request) bool {
	if len(req.underway) == 0 {
		return true
	}
	pool := req.underway[0].Pool
	return int64(len(pool.Active)-pool.NamedForRemoval) >= *pool.Spec.Replicas
}

// checkDryRun goes by the Lease as it was read, and lets the forecast stand where that could not be read.
func (r *Remover) checkDryRun(req *request) error {
	if req.resumed || req.unknown {
		return nil
	}
	return r.checkController(req.nodePool, req.absence)
}

// checkController refuses unless the Karpenter that runs is the kind that the removal is for. Absence is nil where that
// is the extension.
func (r *Remover) checkController(pool *v1.NodePool, absence error) error {
	switch {
	case absence == nil && r.Stock:
		return exit.Refuse("the extension runs NodePool %s and needs no fence; leave out --stock", pool.Name)
	case !cluster.IsAbsent(absence):
		return absence
	case r.Stock:
		return nil
	case r.Chosen != nil:
		return exit.Refuse("%v, so nothing was changed; start it, or run kubectl scaledown cleanup if you have gone back to stock Karpenter", absence)
	}
	return exit.Refuse("%v; stock Karpenter would choose the nodes itself, so nothing was changed; start the extension, or add --stock", absence)
}

func (r *Remover) write(ctx context.Context, kube cluster.Client, req *request) error {
	if req.fence != nil {
		fenced := fencing.Pool{Client: kube, Fence: req.fence, Name: req.nodePool.Name, Patience: r.fenceTimeout}
		return fenced.CarryOut(ctx, req.nodePool, req.resumed)
	}
	err := submit(ctx, kube, req)
	if cluster.IsAbsent(err) {
		return r.checkController(req.nodePool, err)
	}
	return err
}
