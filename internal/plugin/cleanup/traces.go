package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/object"
	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// trace is one thing that the extension or the companion has written on an object.
type trace struct {
	Type traceType `json:"type"`
	Key  string    `json:"key"`
}

type traceType string

const (
	annotationTrace traceType = "annotation"
	conditionTrace  traceType = "condition"
	taintTrace      traceType = "taint"
	labelTrace      traceType = "label"
	phaseTrace      traceType = "phase"
	turnTrace       traceType = "turn"
	// objectTrace is the whole object, which is deleted.
	objectTrace traceType = "object"
)

type cleaned struct {
	print.Reference
	Removed []trace `json:"removed"`
}

// eraser takes traces out of an object in memory. The status is written apart from the rest, so each has its own.
type eraser[T client.Object] struct {
	status bool
	erase  func(T) []trace
}

var (
	nodeErasers = []eraser[*corev1.Node]{
		{erase: func(node *corev1.Node) []trace {
			key := func(t corev1.Taint) string { return t.Key }
			return slices.Concat(
				eraseCordon(node),
				eraseHold(node),
				eraseItem(&node.Spec.Taints, trace{taintTrace, apis.DriftedTaintKey}, key),
				eraseItem(&node.Spec.Taints, trace{taintTrace, marks.FenceTaint.Key}, key),
				eraseItem(&node.Spec.Taints, trace{taintTrace, apis.AwaitingCompletionTaintKey}, key),
				eraseAnnotations(node, slices.Concat(marks.Mirrored(node), marks.OnNodeClaims, []string{marks.ClosedAnnotationKey})...),
			)
		}},
		{status: true, erase: func(node *corev1.Node) []trace {
			return eraseItem(&node.Status.Conditions, trace{conditionTrace, apis.ConditionTypeDisruptionBlocked}, func(c corev1.NodeCondition) string { return string(c.Type) })
		}},
	}
	claimErasers = []eraser[*v1.NodeClaim]{
		{erase: func(claim *v1.NodeClaim) []trace { return eraseAnnotations(claim, marks.OnNodeClaims...) }},
		{status: true, erase: func(claim *v1.NodeClaim) []trace {
			// Stock would take a Drifted that is only for age or a request as real drift, until it has looked again.
			_, due := inventory.DriftOf(claim)
			return eraseConditions(&claim.Status.Conditions, func(conditionType string) bool {
				return explain.OwnsCondition(conditionType) || conditionType == v1.ConditionTypeDrifted && due != inventory.NotDue
			})
		}},
	}
	// The rank goes first: eraseRelease would take it along without reporting it.
	podErasers  = []eraser[*corev1.Pod]{{erase: func(pod *corev1.Pod) []trace { return slices.Concat(eraseHold(pod), eraseRank(pod), eraseRelease(pod)) }}}
	poolErasers = []eraser[*v1.NodePool]{
		{erase: func(pool *v1.NodePool) []trace { return eraseAnnotations(pool, marks.OnNodePools...) }},
		{status: true, erase: func(pool *v1.NodePool) []trace {
			return eraseConditions(&pool.Status.Conditions, explain.OwnsPoolCondition)
		}},
	}
)

func eraseConditions(conditions *[]status.Condition, isOurs func(conditionType string) bool) []trace {
	ours, others := lo.FilterReject(*conditions, func(c status.Condition, _ int) bool { return isOurs(c.Type) })
	*conditions = others
	return lo.Map(ours, func(c status.Condition, _ int) trace { return trace{conditionTrace, c.Type} })
}

// eraseCordon lifts only the extension's own. Kubernetes then takes away the taint that goes with it.
func eraseCordon(node *corev1.Node) []trace {
	if !node.Spec.Unschedulable || !inventory.TaintStateOf(node).OwnCordon {
		return nil
	}
	node.Spec.Unschedulable = false
	return []trace{{taintTrace, corev1.TaintNodeUnschedulable}}
}

// eraseHold takes away a hold or a stamp. A do-not-disrupt that the user wrote, before it or since, is there afterwards.
func eraseHold(o client.Object) []trace {
	before := o.GetAnnotations()
	if !marks.Release(o) {
		return nil
	}
	return lo.FilterMap([]string{marks.CompanionHoldAnnotationKey, v1.DoNotDisruptAnnotationKey}, func(key string, _ int) (trace, bool) {
		return trace{annotationTrace, key}, lo.HasKey(before, key) && !lo.HasKey(o.GetAnnotations(), key)
	})
}

// eraseRelease hands a surging pod back to its ReplicaSet, which then deletes the pod that it has too many.
func eraseRelease(pod *corev1.Pod) []trace {
	if !marks.RestorePod(pod) {
		return nil
	}
	return []trace{{annotationTrace, marks.SurgeReleasedAnnotationKey}}
}

func eraseRank(pod *corev1.Pod) []trace {
	return lo.Map(marks.ClearRank(pod), func(key string, _ int) trace { return trace{annotationTrace, key} })
}

// markedPods returns the pods that we have written on, also those that have ended or have no node yet.
func markedPods(objects inventory.Objects) []*corev1.Pod {
	pods := lo.Filter(lo.Flatten(lo.Values(objects.Pods)), func(pod *corev1.Pod, _ int) bool {
		return marks.HasHoldRecord(pod) || marks.IsReleased(pod) || marks.HasRankMark(pod)
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

func eraseItem[T any](items *[]T, t trace, key func(T) string) []trace {
	before := len(*items)
	if *items = slices.DeleteFunc(*items, func(item T) bool { return key(item) == t.Key }); len(*items) == before {
		return nil
	}
	return []trace{t}
}

func eraseAnnotations(o client.Object, keys ...string) []trace {
	var traces []trace
	for _, key := range slices.Sorted(slices.Values(keys)) {
		if lo.HasKey(o.GetAnnotations(), key) {
			delete(o.GetAnnotations(), key)
			traces = append(traces, trace{annotationTrace, key})
		}
	}
	return traces
}

// clean does the NodePools last: a repeat after a failure needs their annotations to give the same warnings.
func clean(ctx context.Context, c cluster.Client, objects inventory.Objects, dryRun bool) ([]cleaned, error) {
	// The NodeClaims come first, because core copies their annotations to a Node that joins.
	claims, err := cleanAll(ctx, c, objects.NodeClaims, claimErasers, dryRun)
	if err != nil {
		return nil, err
	}
	nodes, err := cleanAll(ctx, c, objects.Nodes, nodeErasers, dryRun)
	if err != nil {
		return nil, err
	}
	pods, err := cleanAll(ctx, c, markedPods(objects), podErasers, dryRun)
	if err != nil {
		return nil, err
	}
	pools, err := cleanAll(ctx, c, objects.NodePools, poolErasers, dryRun)
	return slices.Concat(claims, nodes, pods, pools), err
}

func cleanAll[T client.Object](ctx context.Context, c cluster.Client, objects []T, erasers []eraser[T], dryRun bool) ([]cleaned, error) {
	results := make([]cleaned, len(objects))
	var group errgroup.Group
	group.SetLimit(cluster.ParallelWrites)
	for i, o := range objects {
		group.Go(func() error {
			result := &results[i]
			result.Reference = print.ReferenceTo(object.GVK(o).Kind, o)
			for _, e := range erasers {
				traces, err := e.apply(ctx, c, o, dryRun)
				if client.IgnoreNotFound(err) != nil {
					return fmt.Errorf("cleaning %s, %w; the command is safe to repeat", result, err)
				}
				result.Removed = append(result.Removed, traces...)
			}
			return nil
		})
	}
	err := group.Wait()
	return lo.Filter(results, func(c cleaned, _ int) bool { return len(c.Removed) > 0 }), err
}

// apply writes under a lock, because a patch replaces the whole list of taints or conditions.
func (e eraser[T]) apply(ctx context.Context, c cluster.Client, seen T, dryRun bool) (traces []trace, err error) {
	stale := false
	err = locked.Retry(func() error {
		o := seen.DeepCopyObject().(T)
		if stale {
			o = object.New[T]()
			if err := c.Get(ctx, client.ObjectKeyFromObject(seen), o); err != nil {
				return err
			}
		}
		stale = true
		patch := locked.Patch(o)
		switch traces = e.erase(o); {
		case len(traces) == 0 || dryRun:
			return nil
		case e.status:
			return c.Status().Patch(ctx, o, patch)
		default:
			return c.Patch(ctx, o, patch)
		}
	})
	return traces, err
}
