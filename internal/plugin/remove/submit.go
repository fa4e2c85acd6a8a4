package remove

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
// Drafts come before the marks, so that of two commands only one marks for that generation.
type submission struct {
	kube cluster.Client
	// pool is as the plan saw it.
	pool  *v1.NodePool
	nodes []*inventory.Node
	mark  *marks.Request

	// written are the NodeClaims that this command may have marked.
	written []*v1.NodeClaim
	// marking means that it has got past the drafts.
	marking bool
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

// setMarks writes the marks once the drafts have shown that no other command is under way. Another's write would give
// effect to these marks too, and the pool would launch a node for each.
func (s *submission) setMarks(ctx context.Context) error {
	if err := s.setDrafts(ctx); err != nil {
		return err
	}
	drafted, err := s.checkMarks(ctx, markOrDraft)
	if err != nil {
		return err
	}
	// The other command's marks are no longer pending once it has lowered replicas, so this comes second.
	if _, err := s.unchangedPool(ctx); err != nil {
		return err
	}
	s.marking = true
	// An equal mark is written again too, since the controller erases one that has stood for minutes.
	_, err = swapMarks(ctx, s.kube, drafted, func(_, live *v1.NodeClaim) bool { return markOrDraft(live, s.mark) }, s.mark)
	return err
}

// setDrafts leaves alone what the same command has written already. That may still run, and so its marks are not this
// one's to take away.
func (s *submission) setDrafts(ctx context.Context) (err error) {
	unmarked := lo.FilterMap(s.nodes, func(n *inventory.Node, _ int) (*v1.NodeClaim, bool) { return n.Claim, !markOrDraft(n.Claim, s.mark) })
	unchanged := func(seen, live *v1.NodeClaim) bool { return storedMark(live) == storedMark(seen) }
	s.written, err = swapMarks(ctx, s.kube, unmarked, unchanged, draftOf(s.mark))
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
	_, err := s.checkMarks(ctx, sameMark)
	if err := cmp.Or(err, s.checkExtension(ctx)); err != nil {
		return err
	}
	err = locked.Retry(func() error {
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

// checkMarks returns the command's NodeClaims, if all of them are marked and no others are. Of two commands that write
// at once, at least one sees the other here.
func (s *submission) checkMarks(ctx context.Context, has func(*v1.NodeClaim, *marks.Request) bool) ([]*v1.NodeClaim, error) {
	claims, err := s.claims(ctx)
	if err != nil {
		return nil, err
	}
	named := cluster.UIDsOf(s.nodes)
	marked := lo.Filter(claims, func(claim *v1.NodeClaim, _ int) bool {
		return named.Has(claim.UID) && claim.DeletionTimestamp.IsZero() && has(claim, s.mark)
	})
	if len(marked) != len(s.nodes) || len(rivals(s.pool, claims, named, s.mark)) > 0 {
		return nil, cluster.ErrPoolChanged
	}
	return marked, nil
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
