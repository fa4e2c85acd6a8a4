package remove

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
)

const (
	// markWindow bounds the time from the first mark to the write that lowers replicas. The controller erases a mark
	// that has had no effect for 5 minutes, and the API server gives up on a write after one.
	markWindow = 90 * time.Second
	// writeTimeout is how long one write may take. Ctrl-C waits for it too, so that its outcome is known.
	writeTimeout = 10 * time.Second
	// withdrawTimeout bounds the tidying after a failure or Ctrl-C.
	withdrawTimeout = 30 * time.Second
	retryInterval   = time.Second
)

// submission has the extension remove nodes. It marks their NodeClaims for the pool's next generation, and then lowers
// replicas, which makes that generation. So replicas never falls without all the marks, and no mark counts before.
type submission struct {
	kube cluster.Client
	// pool is as the plan saw it.
	pool  *v1.NodePool
	nodes []*inventory.Node
	mark  *marks.Request

	// written are the NodeClaims that this command may have marked.
	written []*v1.NodeClaim
	// unanswered is the resource version under which a write to the pool got no answer. That write can land for as long
	// as the pool has this version.
	unanswered string
}

func submit(ctx context.Context, kube cluster.Client, req *request) error {
	s := &submission{kube: kube, pool: req.nodePool, nodes: req.fresh, mark: markFor(req.nodePool, len(req.fresh), kube.User(ctx))}
	s.mark.At = kube.Clock.Now().UTC()
	// Only the wall clock counts the time that a laptop sleeps.
	deadline := kube.Clock.Now().Round(0).Add(markWindow)
	inTime, cancel := context.WithTimeout(ctx, markWindow)
	defer cancel()
	err := s.setMarks(inTime)
	if err == nil {
		err = s.lower(inTime, deadline)
	}
	if err != nil && ctx.Err() != nil {
		err = exit.With(exit.Interrupted, "interrupted")
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the API server was too slow to take the request in time, %w", err)
	}

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
	defer cancel()
	if err != nil {
		return s.withdraw(ctx, err)
	}
	return s.restoreMarks(ctx)
}

// setMarks leaves alone a mark that the same command, killed or still running, has made already.
func (s *submission) setMarks(ctx context.Context) error {
	// A mark for a generation that the pool has reached meanwhile would count at once.
	if _, err := s.unchangedPool(ctx); err != nil {
		return err
	}
	errs := make([]error, len(s.nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cluster.ParallelWrites)
	var tried []int
	for i, n := range s.nodes {
		if ctx.Err() != nil {
			group.Go(ctx.Err)
			break
		}
		// An equal mark is written again too, since the controller erases one that has stood for minutes. It may be that of
		// a command which still runs, and so is not this one's to take away.
		if !sameMark(n.Claim, s.mark) {
			tried = append(tried, i)
		}
		group.Go(func() error {
			unchanged := func(live *v1.NodeClaim) bool { return storedMark(live) == storedMark(n.Claim) }
			errs[i] = swapMark(ctx, s.kube, n.Claim, unchanged, s.mark)
			return errs[i]
		})
	}
	err := group.Wait()
	for _, i := range tried {
		if !errors.Is(errs[i], cluster.ErrPoolChanged) && !cluster.Rejected(errs[i]) {
			s.written = append(s.written, s.nodes[i].Claim)
		}
	}
	return err
}

// lower tries again after a write that got no answer, since only another answer tells what became of it.
func (s *submission) lower(ctx context.Context, deadline time.Time) error {
	for {
		err := s.tryToLower(ctx, deadline)
		if err == nil || s.unanswered == "" || errors.Is(err, cluster.ErrPoolChanged) || cluster.Rejected(err) || cluster.IsAbsent(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryInterval):
		}
	}
}

func (s *submission) tryToLower(ctx context.Context, deadline time.Time) error {
	if err := cmp.Or(s.checkMarks(ctx), s.checkExtension(ctx)); err != nil {
		return err
	}
	err := locked.Retry(func() error {
		live, err := s.unchangedPool(ctx)
		if err != nil {
			return err
		}
		if s.kube.Clock.Now().After(deadline) {
			return context.DeadlineExceeded
		} else if err := ctx.Err(); err != nil {
			return err
		}
		patch, version := locked.Patch(live), live.ResourceVersion
		live.Spec.Replicas = new(s.mark.Replicas)
		switch err := write(ctx, s.kube, live, patch); {
		case err == nil && !s.lowered(live):
			return errors.New("the API server stored other replicas than were written; an admission policy may set them")
		case err != nil && !cluster.Rejected(err):
			s.unanswered = version
			return err
		default:
			return err
		}
	})
	if apierrors.IsConflict(err) {
		return cluster.ErrPoolChanged
	} else if err != nil {
		return fmt.Errorf("lowering the replicas of nodepool %s, %w", s.pool.Name, err)
	}
	return nil
}

// unchangedPool returns ErrPoolChanged unless the plan still holds. A change to the status alone, which is frequent,
// needs no new one.
func (s *submission) unchangedPool(ctx context.Context) (*v1.NodePool, error) {
	live := &v1.NodePool{}
	if err := s.kube.Get(ctx, client.ObjectKeyFromObject(s.pool), live); err != nil {
		return nil, err
	}
	if !inventory.AsksTheSame(live, s.pool) {
		return nil, cluster.ErrPoolChanged
	}
	return live, nil
}

// checkMarks makes sure that the next generation gives effect to exactly this command's marks. Of two commands that
// mark at once, at least one sees the other here.
func (s *submission) checkMarks(ctx context.Context) error {
	claims, err := s.claims(ctx)
	if err != nil {
		return err
	}
	named := cluster.UIDsOf(s.nodes)
	marked := lo.CountBy(claims, func(claim *v1.NodeClaim) bool {
		return named.Has(claim.UID) && claim.DeletionTimestamp.IsZero() && sameMark(claim, s.mark)
	})
	if marked != len(s.nodes) || len(rivals(s.pool, claims, named, s.mark)) > 0 {
		return cluster.ErrPoolChanged
	}
	return nil
}

// checkExtension looks once more, because the plan took time since the renewal. Stock can lead only after the
// extension's Lease has ended or run out.
func (s *submission) checkExtension(ctx context.Context) error {
	leases, err := s.kube.Leases.List(ctx)
	if err != nil {
		return err
	}
	if lease, _ := leases.Of(presence.Extension, cluster.KindOf(s.pool)); lease.Running() {
		return nil
	}
	// A controller whose clock is wrong never looks as if it ran, but its renewals show.
	return s.kube.AwaitExtension(ctx, s.pool, 2*presence.Interval)
}

func (s *submission) claims(ctx context.Context) ([]*v1.NodeClaim, error) {
	return s.kube.NodeClaims(ctx, client.MatchingLabels{v1.NodePoolLabelKey: s.pool.Name})
}

// lowered reports whether replicas has made room for all the nodes, whoever wrote it.
func (s *submission) lowered(live *v1.NodePool) bool {
	return live.UID == s.pool.UID && live.Generation >= s.mark.Generation && lo.FromPtr(live.Spec.Replicas) <= s.mark.Replicas
}

// restoreMarks covers the moment between checkMarks and the write, in which another command may have given up and taken
// away a mark that both had.
func (s *submission) restoreMarks(ctx context.Context) error {
	claims, err := s.claims(ctx)
	if err != nil {
		return nil //nolint:nilerr // The request stands, and its marks were there a moment ago.
	}
	named := cluster.UIDsOf(s.nodes)
	for _, claim := range claims {
		if !named.Has(claim.UID) || !claim.DeletionTimestamp.IsZero() || storedMark(claim) != "" {
			continue
		}
		unmarked := func(live *v1.NodeClaim) bool { return storedMark(live) == "" }
		if err := swapMark(ctx, s.kube, claim, unmarked, s.mark); err != nil && !errors.Is(err, cluster.ErrPoolChanged) {
			return exit.With(exit.Failed, "the replicas of NodePool %s were lowered to %d, but NodeClaim %s has lost its mark, "+
				"so another node may go (%v); see kubectl scaledown why --nodepool=%[1]s", s.pool.Name, s.mark.Replicas, claim.Name, exit.WithAdvice(err))
		}
	}
	return nil
}

// withdraw takes the marks off after a failure, unless replicas has fallen or still may: without its marks, that would
// take other nodes. It returns nil where the request turns out to stand.
func (s *submission) withdraw(ctx context.Context, cause error) error {
	if len(s.written) == 0 && s.unanswered == "" {
		return cause
	}
	live := &v1.NodePool{}
	err := persist(ctx, func() error { return s.kube.Get(ctx, client.ObjectKeyFromObject(s.pool), live) })
	unknown := client.IgnoreNotFound(err) != nil
	switch {
	case s.lowered(live):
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
	if err := s.eraseMarks(ctx); err != nil {
		return failure(cause, "replicas was not lowered, but marks may be left (%v); the extension erases them after 5 minutes, "+
			"and until then a lower replicas would take those nodes", exit.WithAdvice(err))
	}
	if errors.Is(cause, cluster.ErrPoolChanged) || cluster.IsAbsent(cause) {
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
	var group errgroup.Group
	group.SetLimit(cluster.ParallelWrites)
	for _, claim := range s.written {
		group.Go(func() error {
			return persist(ctx, func() error {
				live, err := liveClaim(ctx, s.kube, claim)
				if err == nil {
					err = swapMark(ctx, s.kube, live, func(live *v1.NodeClaim) bool { return sameMark(live, s.mark) }, nil)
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
