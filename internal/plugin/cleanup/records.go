package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/awslabs/operatorpkg/object"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const endedByCleanup = "kubectl scaledown cleanup ended the removal."

// ownObjects are the controllers' objects of their own, as opposed to what they wrote on others'.
type ownObjects struct {
	// records are the NodeRemovals that a controller would act on.
	records []*v1alpha1.NodeRemoval
	leases  []*coordinationv1.Lease
}

// readOwn comes before any write, so that a missing right changes nothing. It does without the records in a dry run, and
// where no controller has left a Lease.
func readOwn(ctx context.Context, kube cluster.Client, s *cluster.Snapshot, result *sweep) (own ownObjects, err error) {
	// These are read as they are stored, since one that makes no sense has to go too.
	own.leases, err = cluster.List[*coordinationv1.Lease](ctx, kube, "leases", &coordinationv1.LeaseList{},
		client.InNamespace(presence.Namespace), client.HasLabels{presence.LabelKey})
	if err != nil && !result.DryRun {
		return own, err
	}
	records, err := kube.Removals(ctx)
	switch {
	case client.IgnoreNotFound(err) == nil:
	case !apierrors.IsForbidden(err) || !result.DryRun && len(own.leases) > 0:
		return own, fmt.Errorf("%w; nothing was changed", err)
	case len(s.Leases.Items) == 0:
		result.Warnings = append(result.Warnings, "The NodeRemovals, if the cluster has any, were left as they are, for lack of the right to list them.")
	}
	own.records = lo.Filter(records, func(r *v1alpha1.NodeRemoval, _ int) bool {
		return !r.Status.Phase.Finished() || r.Status.Turn != nil || lo.HasKey(r.Labels, v1alpha1.InUseLabelKey)
	})
	return own, nil
}

// retire leaves nothing that a controller, installed again later, would act on. The Leases go last, because a repeat
// after a failure needs their settings.
func (own ownObjects) retire(ctx context.Context, kube cluster.Client, s *cluster.Snapshot, dryRun bool) ([]cleaned, error) {
	staying := cluster.UIDsOf(lo.Reject(s.Nodes(), func(n *inventory.Node, _ int) bool { return n.Deleting }))
	finisher := eraser[*v1alpha1.NodeRemoval]{erase: func(r *v1alpha1.NodeRemoval) []trace { return finish(r, staying, s.Now) }}
	removals, carriers := lo.FilterReject(own.records, func(r *v1alpha1.NodeRemoval, _ int) bool { return len(r.Spec.Nodes) > 0 })
	finished, err := cleanAll(ctx, kube, removals, []eraser[*v1alpha1.NodeRemoval]{finisher}, dryRun)
	if err != nil {
		return nil, err
	}
	turns, err := deleteAll(ctx, kube, carriers, dryRun)
	if err != nil {
		return nil, err
	}
	leases, err := deleteAll(ctx, kube, own.leases, dryRun)
	return slices.Concat(finished, turns, leases), err
}

// finish makes history of a record. Of a group that is half removed it keeps the nodes that went, since the others stay.
func finish(r *v1alpha1.NodeRemoval, staying sets.Set[types.UID], now time.Time) []trace {
	var traces []trace
	if !r.Status.Phase.Finished() {
		traces = append(traces, trace{phaseTrace, string(r.Status.Phase)})
		kept, gone := lo.FilterReject(r.Spec.Nodes, func(n v1alpha1.Node, _ int) bool { return staying.Has(n.UID) })
		switch {
		case len(gone) == 0:
			r.Status.Phase, r.Status.Message = v1alpha1.PhaseGivenUp, endedByCleanup
		case len(kept) > 0:
			names := lo.Map(kept, func(n v1alpha1.Node, _ int) string { return cmp.Or(n.Node, n.NodeClaim) })
			r.Status.Phase, r.Status.Message = v1alpha1.PhaseRemoved, fmt.Sprintf("%s It left %s.", endedByCleanup, print.Some(names))
			r.Spec.Nodes = gone
			r.Status.Pods = slices.DeleteFunc(r.Status.Pods, func(pod v1alpha1.Pod) bool { return slices.Contains(names, pod.Node) })
		default:
			r.Status.Phase = v1alpha1.PhaseRemoved
		}
		r.Status.MustFinish, r.Status.FinishedAt = false, new(metav1.NewTime(now))
	}
	if r.Status.Turn != nil {
		r.Status.Turn = nil
		traces = append(traces, trace{turnTrace, r.Spec.NodePool})
	}
	if lo.HasKey(r.Labels, v1alpha1.InUseLabelKey) {
		delete(r.Labels, v1alpha1.InUseLabelKey)
		traces = append(traces, trace{labelTrace, v1alpha1.InUseLabelKey})
	}
	return traces
}

// deleteAll deletes each object only as it was read. One that has been written since shows that its controller is back.
func deleteAll[T client.Object](ctx context.Context, kube cluster.Client, objects []T, dryRun bool) ([]cleaned, error) {
	var results []cleaned
	for _, o := range objects {
		result := cleaned{Reference: print.ReferenceTo(object.GVK(o).Kind, o), Removed: []trace{{objectTrace, o.GetName()}}}
		results = append(results, result)
		if dryRun {
			continue
		}
		switch err := kube.Delete(ctx, o, client.Preconditions{ResourceVersion: new(o.GetResourceVersion())}); {
		case apierrors.IsConflict(err):
			return nil, fmt.Errorf("%s has been written meanwhile, so a controller runs again; stop it, and repeat the command", result)
		case client.IgnoreNotFound(err) != nil:
			return nil, fmt.Errorf("deleting %s, %w; the command is safe to repeat", result, err)
		}
	}
	return results, nil
}
