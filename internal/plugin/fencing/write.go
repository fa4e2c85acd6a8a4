package fencing

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/awslabs/operatorpkg/object"
	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/decide/fence"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
)

// storedPool is what a fence changes of a NodePool.
type storedPool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              fence.Spec `json:"spec"`
}

// raiseFence bars the pool's launches and disruptions, and fills in the record's limits.
func raiseFence(ctx context.Context, c cluster.Client, seen *v1.NodePool, f *marks.Fence) error {
	raise := func(reasons ...v1.DisruptionReason) error {
		return editPool(ctx, c, seen, func(pool *storedPool) {
			f.Limits, pool.Spec = pool.Spec.Limits, pool.Spec.Raised(reasons...)
			marks.SetFence(pool, f)
		})
	}
	// From v1.16 on, a budget stops repair only if it names that reason, which the CRDs before v1.15 refuse.
	err := raise(v1.DisruptionReasonEmpty, v1.DisruptionReasonDrifted, v1.DisruptionReasonUnderutilized, core.Unhealthy)
	if apierrors.IsInvalid(err) {
		return raise()
	}
	return err
}

func liftFence(ctx context.Context, c cluster.Client, seen *v1.NodePool, f *marks.Fence, replicas int64) error {
	return editPool(ctx, c, seen, func(pool *storedPool) {
		pool.Spec = pool.Spec.Lifted(f, replicas)
		marks.SetFence(pool, nil)
	})
}

// editPool makes one locked write, or returns ErrPoolChanged if more than the status has changed since the pool was seen.
func editPool(ctx context.Context, c cluster.Client, seen *v1.NodePool, edit func(*storedPool)) error {
	err := locked.Retry(func() error {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(object.GVK(seen))
		if err := c.Get(ctx, client.ObjectKeyFromObject(seen), live); err != nil {
			return err
		}
		if !inventory.AsksTheSame(live, seen) {
			return cluster.ErrPoolChanged
		}
		var pool storedPool
		if err := json.Unmarshal(lo.Must(live.MarshalJSON()), &pool); err != nil {
			return err
		}
		// A version that only the result has gets into the patch, and is its lock.
		pool.ResourceVersion = ""
		before := lo.Must(json.Marshal(pool))
		pool.ResourceVersion = live.GetResourceVersion()
		edit(&pool)
		patch, err := jsonpatch.CreateMergePatch(before, lo.Must(json.Marshal(pool)))
		if err != nil {
			return err
		}
		return c.Patch(ctx, live, client.RawPatch(types.MergePatchType, patch))
	})
	if apierrors.IsConflict(err) {
		return cluster.ErrPoolChanged
	} else if err != nil {
		return fmt.Errorf("changing nodepool %s, %w", seen.Name, err)
	}
	return nil
}
