package remove

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/plan"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
)

const (
	maxReplans   = 5
	waitInterval = time.Second
	stockWayOut  = "stock Karpenter would choose the nodes itself, so nothing was changed"
)

// Remover shrinks a static pool by certain nodes, for remove and for scale.
type Remover struct {
	*cli.App
	cli.ChangeFlags
	fenceTimeout time.Duration
	// Stock means that the removal goes through a fence, and probed that the extension is known not to run.
	Stock, Probed bool
	// Chosen is the plan of scale, which the removal must keep to.
	Chosen *plan.Forecast
}

func Command(a *cli.App) *cobra.Command {
	r := &Remover{App: a}
	cmd := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Shrink a static pool by exactly these nodes",
		Long: `Shrink a static NodePool by exactly these nodes or by none, with no replacement.

One write lowers the pool's replicas and names the nodes, so the command is safe to repeat and to interrupt. The nodes
are drained as usual; one with on-completion pods is closed, and goes when they have ended.

With --stock it needs no extension. It bars the pool's launches with a fence, deletes the nodes, and then lowers
replicas and lifts the fence. If it is interrupted, the pool launches nothing until you repeat it or run cleanup.`,
		Example: `  kubectl scaledown remove ip-10-3-4 ip-10-3-5 --dry-run
  kubectl scaledown remove ip-10-3-4 ip-10-3-5 --yes --wait --timeout=30m
  kubectl scaledown remove ip-10-3-4 --stock`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.Completing(cli.NodeNames),
		PreRunE:           func(*cobra.Command, []string) error { return r.CheckFlags() },
		RunE:              a.Connected(r.Run),
	}
	r.AddFlags(cmd)
	r.RegisterForNames(cmd.Flags())
	cmd.Flags().BoolVar(&r.Stock, "stock", false, "Remove the nodes from a pool of stock Karpenter, through a fence")
	return cmd
}

func (r *Remover) AddFlags(cmd *cobra.Command) {
	r.Register(cmd.Flags(), "removal")
	fencing.TimeoutFlag(cmd.Flags(), &r.fenceTimeout)
}

func (r *Remover) CheckFlags() error {
	return cmp.Or(r.Check(), cli.CheckPositive("fence-timeout", r.fenceTimeout))
}

func (r *Remover) Run(ctx context.Context, kube cluster.Client, names []string) error {
	req, err := r.plan(ctx, kube, names)
	if err != nil {
		return err
	}
	switch {
	case !req.changes():
	case !r.DryRun:
		if req, err = r.carryOut(ctx, kube, names, req); err != nil {
			return err
		}
		req.Outcome.previewed = !r.Yes
	case req.stock && !r.Stock:
		return exit.Refuse("NodePool %s shows no sign of the extension; %s; to remove exactly these nodes there, add --stock", req.NodePool.Name, stockWayOut)
	case !req.stock && r.Stock && !req.resumed:
		req.Outcome.Warnings = append(req.Outcome.Warnings, "NodeClaims have the DisruptionBlocked condition. If the extension still runs, --stock will be refused.")
	}
	return r.Report(ctx, kube, req)
}

func (r *Remover) Report(ctx context.Context, kube cluster.Client, req *Request) error {
	req.Outcome.DryRun = r.DryRun
	if err := r.Format.Print(r.Out, req.Outcome); err != nil || !r.Wait || r.DryRun || req.NodePool == nil {
		return err
	}
	return r.await(ctx, kube, req)
}

func (r *Remover) plan(ctx context.Context, kube cluster.Client, names []string) (*Request, error) {
	// A young cluster has no condition yet. The probe decides whether it is stock.
	s, err := kube.SnapshotWithoutVolumes(ctx, cluster.AsExtended)
	if err != nil {
		return nil, err
	}
	// Nodes of several pools are refused, so any one of them tells the pool.
	if nodes, _, _ := s.Resolve(names); len(nodes) > 0 {
		if err := kube.FindPins(ctx, s, func(pool *inventory.Pool) bool { return pool == nodes[0].Pool }); err != nil {
			return nil, err
		}
	}
	req, err := requestFor(s, names, r.IgnoreNotFound, r.Stock)
	if err != nil || r.Chosen == nil {
		return req, err
	}
	return req, req.keepTo(r.Chosen)
}

// carryOut returns the request as it was written.
func (r *Remover) carryOut(ctx context.Context, kube cluster.Client, names []string, confirmed *Request) (*Request, error) {
	if !r.Yes {
		shown := preview{confirmed.Outcome}
		if err := r.Confirm(ctx, shown, shown.question()); err != nil {
			return nil, err
		}
	}
	if err := r.checkController(ctx, kube, confirmed); err != nil {
		return nil, err
	}
	// The question and the probe took time, in which a pod may have come to protect a node.
	for range maxReplans {
		req, err := r.plan(ctx, kube, names)
		if err != nil || !req.changes() {
			return req, err
		}
		if confirmed.resumed && !req.resumed {
			return nil, exit.Refuse("the fence of NodePool %s has been lifted meanwhile; nothing was changed, run the command again", req.NodePool.Name)
		}
		if !cluster.UIDsOf(confirmed.fresh).IsSuperset(cluster.UIDsOf(req.fresh)) {
			return nil, exit.Refuse("the nodes to remove have changed since they were confirmed; nothing was changed, run the command again")
		}
		if err := r.write(ctx, kube, req); !errors.Is(err, cluster.ErrPoolChanged) {
			return req, err
		}
	}
	return nil, exit.Refuse("NodePool %s keeps changing; nothing was changed, run the command again", confirmed.NodePool.Name)
}

// checkController refuses unless the Karpenter that runs is the kind that the removal is for.
func (r *Remover) checkController(ctx context.Context, kube cluster.Client, req *Request) error {
	// A fence that stands must be finished, whatever has been installed since.
	if req.resumed || r.Probed {
		return nil
	}
	switch running, err := r.ExtensionRuns(ctx, kube, req.NodePool); {
	case err != nil:
		return err
	case running && r.Stock:
		return exit.Refuse("the extension runs NodePool %s and needs no fence; leave out --stock", req.NodePool.Name)
	case !running && !r.Stock:
		return exit.Refuse("the extension did not answer for NodePool %s within %s; %s; start the extension, or add --stock", req.NodePool.Name, r.ProbeTimeout, stockWayOut)
	}
	return nil
}

func (r *Remover) ExtensionRuns(ctx context.Context, kube cluster.Client, pool *v1.NodePool) (bool, error) {
	if r.Stock {
		defer r.SayIfSlow("Waiting up to %s to be sure that the extension does not run.", r.ProbeTimeout)()
	}
	return kube.Answers(ctx, probe.Extension, []*v1.NodePool{pool}, r.ProbeTimeout)
}

func (r *Remover) write(ctx context.Context, kube cluster.Client, req *Request) error {
	if req.fence == nil {
		return submit(ctx, kube, req)
	}
	return fencing.Pool{Client: kube, Fence: req.fence, Name: req.NodePool.Name, Patience: r.fenceTimeout}.CarryOut(ctx, req.NodePool, req.resumed)
}
