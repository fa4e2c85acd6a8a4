package remove

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
)

// markFor returns the mark of a request that takes that many nodes out of the pool.
func markFor(pool *v1.NodePool, nodes int, by string) *marks.Request {
	return marks.RequestFor(cluster.Scaled(pool, *pool.Spec.Replicas-int64(nodes)), by)
}

// draftOf returns a mark that other commands see, but that never counts, since no pool reaches its generation.
func draftOf(mark *marks.Request) *marks.Request {
	draft := *mark
	draft.Generation = math.MaxInt64
	return &draft
}

func storedMark(claim *v1.NodeClaim) string {
	return claim.Annotations[marks.RemoveRequestedAnnotationKey]
}

// sameMark reports whether the NodeClaim has a mark with the same effect, whoever asked for it.
func sameMark(claim *v1.NodeClaim, mark *marks.Request) bool {
	stored, _ := marks.RequestOf(claim)
	return stored != nil && !stored.ByKey && stored.Pool == mark.Pool && stored.Generation == mark.Generation && stored.Replicas == mark.Replicas
}

// markOrDraft is like sameMark, but also true for the mark's draft.
func markOrDraft(claim *v1.NodeClaim, mark *marks.Request) bool {
	return sameMark(claim, mark) || sameMark(claim, draftOf(mark))
}

// pending reports whether the NodeClaim has a mark that waits for a later generation of the pool.
func pending(pool *v1.NodePool, claim *v1.NodeClaim) bool {
	mark, _ := marks.RequestOf(claim)
	return mark != nil && mark.Pool == pool.UID && mark.Generation > pool.Generation && claim.DeletionTimestamp.IsZero()
}

// rivals names the NodeClaims that another command has marked. Lowering replicas would give those marks effect too.
func rivals(pool *v1.NodePool, claims []*v1.NodeClaim, named sets.Set[types.UID], mark *marks.Request) []string {
	var names []string
	for _, claim := range claims {
		if own := named.Has(claim.UID) && markOrDraft(claim, mark); pending(pool, claim) && !own {
			names = append(names, claim.Name)
		}
	}
	return names
}

// swapMark writes a mark only while the NodeClaim is as expected, and otherwise returns ErrPoolChanged. So no command
// overwrites or takes away another's mark.
func swapMark(ctx context.Context, kube cluster.Client, seen *v1.NodeClaim, expected func(*v1.NodeClaim) bool, mark *marks.Request) error {
	stale := false
	err := locked.Retry(func() (err error) {
		claim := seen.DeepCopy()
		if stale {
			if claim, err = liveClaim(ctx, kube, seen); err != nil {
				return err
			}
		}
		stale = true
		if !expected(claim) {
			return cluster.ErrPoolChanged
		}
		patch := locked.Patch(claim)
		marks.SetRequest(claim, mark)
		return write(ctx, kube, claim, patch)
	})
	if apierrors.IsNotFound(err) {
		return cluster.ErrPoolChanged
	} else if err != nil {
		return fmt.Errorf("marking nodeclaim %s, %w", seen.Name, err)
	}
	return nil
}

// swapMarks calls swapMark for several NodeClaims at a time, up to the first failure. It returns those that it may have
// written.
func swapMarks(ctx context.Context, kube cluster.Client, claims []*v1.NodeClaim, expected func(seen, live *v1.NodeClaim) bool,
	mark *marks.Request,
) ([]*v1.NodeClaim, error) {
	written := make([]*v1.NodeClaim, len(claims))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cluster.ParallelWrites)
	for i, claim := range claims {
		if ctx.Err() != nil {
			group.Go(ctx.Err)
			break
		}
		group.Go(func() error {
			err := swapMark(ctx, kube, claim, func(live *v1.NodeClaim) bool { return expected(claim, live) }, mark)
			if !errors.Is(err, cluster.ErrPoolChanged) && !cluster.Rejected(err) {
				written[i] = claim
			}
			return err
		})
	}
	err := group.Wait()
	return lo.Compact(written), err
}

// liveClaim returns ErrPoolChanged for a NodeClaim that is gone. It lists, because the command needs that right anyway.
func liveClaim(ctx context.Context, kube cluster.Client, seen *v1.NodeClaim) (*v1.NodeClaim, error) {
	claims, err := kube.NodeClaims(ctx, client.MatchingFields{"metadata.name": seen.Name})
	if err != nil {
		return nil, err
	}
	if len(claims) == 0 || claims[0].UID != seen.UID {
		return nil, cluster.ErrPoolChanged
	}
	return claims[0], nil
}

// write makes no patch once the context has ended, but lets one that has begun finish.
func write(ctx context.Context, kube cluster.Client, o client.Object, patch client.Patch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return kube.Patch(ctx, o, patch)
}
