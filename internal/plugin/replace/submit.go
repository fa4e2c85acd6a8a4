package replace

import (
	"context"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// withdrawTimeout bounds the tidying after a failure or Ctrl-C.
const withdrawTimeout = 30 * time.Second

// submit sets the key on all the plan's NodeClaims, or leaves it on none.
func submit(ctx context.Context, kube cluster.Client, plan *replacePlan) error {
	touched, err := setRequests(ctx, kube, plan.fresh, func(*v1.NodeClaim) *string { return &plan.value })
	if err == nil || len(touched) == 0 {
		return err
	}
	cause := exit.WithAdvice(err)
	if ctx.Err() != nil {
		cause = exit.With(exit.Interrupted, "interrupted")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	if _, err := setRequests(ctx, kube, touched, formerRequest); err != nil {
		names := lo.Map(touched, func(n *inventory.Node, _ int) string { return n.Claim.Name })
		return exit.With(lo.Ternary(cause.Code == exit.Interrupted, exit.Interrupted, exit.Failed), "%v; the request may still stand (%v); to take it back, run %s",
			cause, exit.WithAdvice(err), print.TakeBackCommand("nodeclaim", names))
	}
	return exit.With(cause.Code, "%v; the request was taken back", cause)
}

// formerRequest is the value that the key had when the NodeClaim was read, or nil.
func formerRequest(claim *v1.NodeClaim) *string {
	value, present := claim.Annotations[apis.ReplaceAnnotationKey]
	return lo.Ternary(present, &value, nil)
}

// setRequests writes the key on each NodeClaim. It returns the nodes that it may have changed, since a write whose
// answer was lost may still have landed.
func setRequests(ctx context.Context, c cluster.Client, nodes []*inventory.Node, value func(*v1.NodeClaim) *string) ([]*inventory.Node, error) {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(cluster.ParallelWrites)
	for i, n := range nodes {
		group.Go(func() error {
			errs[i] = client.IgnoreNotFound(c.Annotate(ctx, n.Claim, apis.ReplaceAnnotationKey, value(n.Claim)))
			return errs[i]
		})
	}
	err := group.Wait()
	return lo.Reject(nodes, func(_ *inventory.Node, i int) bool { return cluster.Rejected(errs[i]) }), err
}
