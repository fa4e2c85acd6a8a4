package plugin

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
)

const (
	maxReplans   = 5
	waitInterval = time.Second
	stockWayOut  = "stock Karpenter would choose the nodes itself, so nothing was changed"
)

var errPoolChanged = errors.New("the nodepool has changed")

// remover shrinks a static pool by certain nodes, for remove and for scale.
type remover struct {
	*app
	changeFlags
	fenceTimeout time.Duration
	// stock means that the removal goes through a fence, and probed that the extension is known not to run.
	stock, probed bool
	// chosen is the plan of scale, which the removal must keep to.
	chosen *forecast
}

func (a *app) removeCommand() *cobra.Command {
	r := &remover{app: a}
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
		ValidArgsFunction: a.completing(nodeNames),
		PreRunE:           func(*cobra.Command, []string) error { return r.checkFlags() },
		RunE:              a.connected(r.run),
	}
	r.addFlags(cmd)
	r.registerForNames(cmd.Flags())
	cmd.Flags().BoolVar(&r.stock, "stock", false, "Remove the nodes from a pool of stock Karpenter, through a fence")
	return cmd
}

func (r *remover) addFlags(cmd *cobra.Command) {
	r.register(cmd.Flags(), "removal")
	fenceTimeoutFlag(cmd.Flags(), &r.fenceTimeout)
}

func (r *remover) checkFlags() error {
	return cmp.Or(r.check(), checkPositive("fence-timeout", r.fenceTimeout))
}

func (r *remover) run(ctx context.Context, kube cluster, names []string) error {
	req, err := r.plan(ctx, kube, names)
	if err != nil {
		return err
	}
	switch {
	case !req.changes():
	case !r.dryRun:
		if req, err = r.carryOut(ctx, kube, names, req); err != nil {
			return err
		}
		req.outcome.previewed = !r.yes
	case req.stock && !r.stock:
		return refuse("NodePool %s shows no sign of the extension; %s; to remove exactly these nodes there, add --stock", req.nodePool.Name, stockWayOut)
	case !req.stock && r.stock && !req.resumed:
		req.outcome.Warnings = append(req.outcome.Warnings, "NodeClaims have the DisruptionBlocked condition. If the extension still runs, --stock will be refused.")
	}
	return r.report(ctx, kube, req)
}

func (r *remover) report(ctx context.Context, kube cluster, req *request) error {
	req.outcome.DryRun = r.dryRun
	if err := r.format.print(r.Out, req.outcome); err != nil || !r.wait || r.dryRun || req.nodePool == nil {
		return err
	}
	return r.await(ctx, kube, req)
}

func (r *remover) plan(ctx context.Context, kube cluster, names []string) (*request, error) {
	// A young cluster has no condition yet. The probe decides whether it is stock.
	s, err := kube.snapshotWithoutVolumes(ctx, asExtended)
	if err != nil {
		return nil, err
	}
	// Nodes of several pools are refused, so any one of them tells the pool.
	if nodes, _, _ := s.resolve(names); len(nodes) > 0 {
		if err := kube.findPins(ctx, s, func(pool *inventory.Pool) bool { return pool == nodes[0].Pool }); err != nil {
			return nil, err
		}
	}
	req, err := s.request(names, r.ignoreNotFound, r.stock)
	if err != nil || r.chosen == nil {
		return req, err
	}
	return req, req.keepTo(r.chosen)
}

// carryOut returns the request as it was written.
func (r *remover) carryOut(ctx context.Context, kube cluster, names []string, confirmed *request) (*request, error) {
	if !r.yes {
		shown := preview{confirmed.outcome}
		if err := r.confirm(ctx, shown, shown.question()); err != nil {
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
			return nil, refuse("the fence of NodePool %s has been lifted meanwhile; nothing was changed, run the command again", req.nodePool.Name)
		}
		if !uidsOf(confirmed.fresh).IsSuperset(uidsOf(req.fresh)) {
			return nil, refuse("the nodes to remove have changed since they were confirmed; nothing was changed, run the command again")
		}
		if err := r.write(ctx, kube, req); !errors.Is(err, errPoolChanged) {
			return req, err
		}
	}
	return nil, refuse("NodePool %s keeps changing; nothing was changed, run the command again", confirmed.nodePool.Name)
}

// checkController refuses unless the Karpenter that runs is the kind that the removal is for.
func (r *remover) checkController(ctx context.Context, kube cluster, req *request) error {
	// A fence that stands must be finished, whatever has been installed since.
	if req.resumed || r.probed {
		return nil
	}
	switch running, err := r.extensionRuns(ctx, kube, req.nodePool); {
	case err != nil:
		return err
	case running && r.stock:
		return refuse("the extension runs NodePool %s and needs no fence; leave out --stock", req.nodePool.Name)
	case !running && !r.stock:
		return refuse("the extension did not answer for NodePool %s within %s; %s; start the extension, or add --stock", req.nodePool.Name, r.probeTimeout, stockWayOut)
	}
	return nil
}

func (r *remover) extensionRuns(ctx context.Context, kube cluster, pool *v1.NodePool) (bool, error) {
	if r.stock {
		defer r.sayIfSlow("Waiting up to %s to be sure that the extension does not run.", r.probeTimeout)()
	}
	return kube.answers(ctx, probe.Extension, []*v1.NodePool{pool}, r.probeTimeout)
}

func (r *remover) write(ctx context.Context, kube cluster, req *request) error {
	if req.fence == nil {
		return kube.submit(ctx, req)
	}
	return fenced{cluster: kube, Fence: req.fence, pool: req.nodePool.Name, patience: r.fenceTimeout}.carryOut(ctx, req)
}
