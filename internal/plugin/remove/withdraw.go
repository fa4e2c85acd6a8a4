package remove

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
)

// withdraw takes the marks off after a failure, unless replicas has fallen or still may: without its marks, that would
// take other nodes. It returns nil where the request turns out to stand.
func (s *submission) withdraw(ctx context.Context, cause error) error {
	if len(s.written) == 0 && !s.marking {
		return cause
	}
	live := &v1.NodePool{}
	err := persist(ctx, func() error { return s.kube.Get(ctx, client.ObjectKeyFromObject(s.pool), live) })
	unknown := client.IgnoreNotFound(err) != nil
	switch {
	case s.marking && s.lowered(live):
		switch s.standing(ctx) {
		case inForce:
			return nil
		case inDoubt:
			return failure(cause, "but the replicas of NodePool %s have fallen to %d meanwhile, so the nodes that were marked go; "+
				"see kubectl scaledown why --nodepool=%[1]s", s.pool.Name, lo.FromPtr(live.Spec.Replicas))
		case overtaken:
		}
	case s.unanswered != "" && (unknown || live.ResourceVersion == s.unanswered):
		return failure(cause, "the write to NodePool %s got no answer and may still land, so the nodes keep their marks, "+
			"which do nothing without it; the command is safe to repeat", s.pool.Name)
	}
	const untilErased = "the extension erases them after 5 minutes, and until then a lower replicas would take those nodes"
	switch err := s.eraseMarks(ctx); {
	case err != nil && s.marking:
		return failure(cause, "replicas was not lowered, but marks may be left (%v); "+untilErased, exit.WithAdvice(err))
	case err != nil:
		return failure(cause, "replicas was not lowered, but marks may be left (%v); they take no node, but another remove "+
			"in this pool is refused until this one is repeated or the extension erases them after 5 minutes", exit.WithAdvice(err))
	case errors.Is(cause, cluster.ErrPoolChanged):
		return cause
	case s.marking && len(s.written) < len(s.nodes):
		// The earlier command may still be running, so its marks are not this one's to take away.
		return failure(cause, "replicas was not lowered, but an earlier run of this command has left marks; "+untilErased)
	case cluster.IsAbsent(cause):
		return cause
	}
	f := exit.WithAdvice(cause)
	return exit.With(f.Code, "%v; nothing was changed, and the command is safe to repeat", f)
}

// standing says what has become of the request once replicas has fallen far enough for it.
type standing int

const (
	// inDoubt is for a request of which only a part may be in force.
	inDoubt standing = iota
	// inForce means that every node has its mark or is being deleted, and that replicas leaves no room for any.
	inForce
	// overtaken means that replicas fell for other nodes, and still has room for all of these.
	overtaken
)

func (s *submission) standing(ctx context.Context) standing {
	var pool *inventory.Pool
	if err := persist(ctx, func() error {
		now, err := s.kube.Glance(ctx, s.pool.Name)
		if err == nil {
			_, pool, _ = now.StaticPool(s.pool.Name)
		}
		return err
	}); err != nil || pool == nil {
		return inDoubt
	}
	named := cluster.UIDsOf(s.nodes)
	own, others := lo.FilterReject(pool.Active, func(n *inventory.Node, _ int) bool { return named.Has(n.Claim.UID) })
	room := int(*pool.Spec.Replicas) - lo.CountBy(others, func(n *inventory.Node) bool { return !n.Named })
	switch {
	// After a write without an answer, the room may as well be that of a node which was lost.
	case room >= len(s.nodes) && s.unanswered == "":
		return overtaken
	case (room <= 0 || s.unanswered != "") && lo.EveryBy(own, func(n *inventory.Node) bool { return n.Named }):
		return inForce
	}
	return inDoubt
}

func (s *submission) eraseMarks(ctx context.Context) error {
	// Where this command wrote only a draft, a mark is that of the same command, which has got further.
	own := func(live *v1.NodeClaim) bool {
		return sameMark(live, draftOf(s.mark)) || s.marking && sameMark(live, s.mark)
	}
	var group errgroup.Group
	group.SetLimit(cluster.ParallelWrites)
	for _, claim := range s.written {
		group.Go(func() error {
			return persist(ctx, func() error {
				live, err := liveClaim(ctx, s.kube, claim)
				if err == nil {
					err = swapMark(ctx, s.kube, live, own, nil)
				}
				if errors.Is(err, cluster.ErrPoolChanged) {
					return nil
				}
				return err
			})
		})
	}
	return group.Wait()
}

// persist repeats a request until the API server has answered it, and so outlasts a restart of that server.
func persist(ctx context.Context, request func() error) (err error) {
	_ = wait.PollUntilContextCancel(ctx, retryInterval, true, func(context.Context) (bool, error) {
		err = request()
		return err == nil || cluster.Rejected(err), nil
	})
	return err
}

// failure words an error after which something has changed, or may have.
func failure(cause error, format string, args ...any) error {
	f := exit.WithAdvice(cause)
	if f.Code != exit.Interrupted {
		f.Code = exit.Failed
	}
	return exit.With(f.Code, "%v; %s", f, fmt.Sprintf(format, args...))
}
