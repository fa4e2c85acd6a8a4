package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

const (
	maxReplans   = 5
	waitInterval = time.Second
	stockWayOut  = "stock Karpenter would choose the nodes itself, so nothing was changed"
)

var errPoolChanged = errors.New("the nodepool has changed")

type remover struct {
	*app
	yes, dryRun, wait, ignoreNotFound bool
	timeout, probeTimeout             time.Duration
}

func (a *app) removeCommand() *cobra.Command {
	r := &remover{app: a}
	cmd := &cobra.Command{
		Use:   "remove NODE...",
		Short: "Shrink a static pool by exactly these nodes",
		Long: `Shrink a static NodePool by exactly these nodes or by none, with no replacement.

One write lowers the pool's replicas and names the nodes, so the command is safe to repeat and to interrupt. The nodes
are drained as usual; one with on-completion pods is closed, and goes when they have ended.`,
		Example: `  kubectl scaledown remove ip-10-3-4 ip-10-3-5 --dry-run
  kubectl scaledown remove ip-10-3-4 ip-10-3-5 --yes --wait --timeout=30m`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completing(nodeNames),
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case r.probeTimeout <= 0:
				return fmt.Errorf("--probe-timeout is %s, but must be more than 0s", r.probeTimeout)
			case r.timeout < 0 || r.timeout > 0 && !r.wait:
				return fmt.Errorf("--timeout is %s, but must be positive and go with --wait", r.timeout)
			}
			return nil
		},
		RunE: a.connected(r.run),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&r.yes, "yes", "y", false, "Do not ask for confirmation")
	flags.BoolVar(&r.dryRun, "dry-run", false, "Show what would happen, and write nothing")
	flags.BoolVar(&r.wait, "wait", false, "Return only when the nodes are gone")
	flags.DurationVar(&r.timeout, "timeout", 0, "Give up --wait after this long; the removal goes on (default: never)")
	flags.DurationVar(&r.probeTimeout, "probe-timeout", 15*time.Second, "How long the extension has to show that it is running")
	flags.BoolVar(&r.ignoreNotFound, "ignore-not-found", false, "Take a node that does not exist as already gone")
	return cmd
}

func (r *remover) run(ctx context.Context, kube cluster, names []string) error {
	req, err := r.plan(ctx, kube, names)
	if err != nil {
		return err
	}
	switch {
	case len(req.fresh) == 0:
	case r.dryRun && req.stock:
		return refuse("no NodeClaim has the DisruptionBlocked condition, so the extension does not seem to run; %s", stockWayOut)
	case !r.dryRun:
		if req, err = r.carryOut(ctx, kube, names, req); err != nil {
			return err
		}
		req.outcome.previewed = !r.yes
	}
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
	return s.request(names, r.ignoreNotFound)
}

// carryOut returns the request as it was written.
func (r *remover) carryOut(ctx context.Context, kube cluster, names []string, confirmed *request) (*request, error) {
	if !r.yes {
		if err := r.confirm(ctx, confirmed.outcome); err != nil {
			return nil, err
		}
	}
	pool := confirmed.nodePool
	if running, err := kube.answers(ctx, []*v1.NodePool{pool}, r.probeTimeout); err != nil {
		return nil, err
	} else if !running {
		return nil, refuse("the extension did not answer for NodePool %s within %s; %s; start the extension, or use kubectl scale", pool.Name, r.probeTimeout, stockWayOut)
	}
	// The question and the probe took time, in which a pod may have come to protect a node.
	for range maxReplans {
		req, err := r.plan(ctx, kube, names)
		if err != nil {
			return nil, err
		}
		if len(req.fresh) == 0 {
			return req, nil
		}
		if !uidsOf(confirmed.fresh).IsSuperset(uidsOf(req.fresh)) {
			return nil, refuse("the nodes to remove have changed since they were confirmed; nothing was changed, run the command again")
		}
		if err := kube.submit(ctx, req); !errors.Is(err, errPoolChanged) {
			return req, err
		}
	}
	return nil, refuse("NodePool %s keeps changing; nothing was changed, run the command again", pool.Name)
}

// submit is the one write that removes nodes. A change to the pool's status alone, which is frequent, needs no new plan.
func (c cluster) submit(ctx context.Context, req *request) error {
	var live *v1.NodePool
	err := retryOnConflict(func() error {
		live = &v1.NodePool{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(req.nodePool), live); err != nil {
			return err
		}
		if !inventory.AsksTheSame(live, req.nodePool) {
			return errPoolChanged
		}
		patch := lockedPatch(live)
		live.Spec.Replicas = &req.outcome.Replicas.After
		marks.SetUIDs(live, apis.RemoveNextAnnotationKey, marks.UIDs(live, apis.RemoveNextAnnotationKey).Union(uidsOf(req.fresh)))
		return c.Patch(ctx, live, patch)
	})
	if apierrors.IsConflict(err) {
		return errPoolChanged
	} else if err != nil {
		return fmt.Errorf("lowering the replicas of nodepool %s, %w", req.nodePool.Name, err)
	}
	c.record(ctx, req.fresh, live)
	return nil
}

func (r *remover) await(ctx context.Context, kube cluster, req *request) error {
	left, start := slices.Concat(req.fresh, req.underway), time.Now()
	return wait.PollUntilContextCancel(ctx, waitInterval, true, func(ctx context.Context) (_ bool, err error) {
		switch left, err = kube.remaining(ctx, req.nodePool.Name, left); {
		case err != nil:
			return false, err
		case len(left) == 0:
			_, _ = fmt.Fprintln(r.ErrOut, "The nodes are gone.")
			return true, nil
		case r.timeout > 0 && time.Since(start) >= r.timeout:
			return false, fail(exitTimedOut, "still there after %s: %s; the removal goes on, see kubectl scaledown why %s", r.timeout, some(namesOf(left)), left[0].Name())
		default:
			return false, nil
		}
	})
}

// remaining returns the nodes that still exist, and fails if one is no longer going.
func (c cluster) remaining(ctx context.Context, poolName string, nodes []*inventory.Node) ([]*inventory.Node, error) {
	// The pool first: a request that was met is cleared only after its NodeClaims have been deleted.
	pool := &v1.NodePool{}
	if err := c.Get(ctx, client.ObjectKey{Name: poolName}, pool); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("getting nodepool %s, %w", poolName, err)
	}
	claims, err := c.nodeClaims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: poolName})
	if err != nil {
		return nil, err
	}
	byName := lo.KeyBy(claims, func(claim *v1.NodeClaim) string { return claim.Name })
	going := marks.UIDs(pool, apis.RemoveNextAnnotationKey).Union(marks.UIDs(pool, apis.RemovingAnnotationKey))
	var left []*inventory.Node
	for _, n := range nodes {
		claim := byName[n.Claim.Name]
		if claim == nil || claim.UID != n.Claim.UID {
			continue
		}
		record, _ := marks.RequestOf(claim)
		stillGoing := n.Deleting || !claim.DeletionTimestamp.IsZero() || going.Has(claim.UID) || record != nil && lo.FromPtr(pool.Spec.Replicas) <= record.Replicas
		if pool.UID != "" && !stillGoing {
			return nil, fmt.Errorf("node %s stays: its removal was taken back, as happens when the replicas of NodePool %s rise again", n.Name(), poolName)
		}
		left = append(left, n)
	}
	return left, nil
}
