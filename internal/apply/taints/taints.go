// Package taints writes the extension's taints to Nodes, with the cordon and the record that go with them.
package taints

import (
	"context"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/refusal"
	"github.com/karpenter-scaledown/scaledown/internal/locked"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Writer patches Nodes. It is safe for concurrent use.
type Writer struct {
	kube     client.Writer
	refusals *refusal.Pauses
}

// NewWriter returns a Writer that logs the consequence where the cluster refuses it.
func NewWriter(kube client.Writer, clk clock.Clock, consequence string) *Writer {
	return &Writer{kube: kube, refusals: refusal.NewPauses(clk, refusal.Write{Consequence: consequence, Remedy: "grant patch on nodes"})}
}

// Patch turns the Node into wanted, a changed copy such as steering.Marking.Apply returns, or nil for no change. It
// returns the Node as it was stored, or nil if nothing was written.
//
// Some failures are no errors. After a conflict, the change that got in first brings another reconcile. After a refusal
// the Node is left alone for refusal.Pause.
func (w *Writer) Patch(ctx context.Context, node, wanted *corev1.Node) (*corev1.Node, error) {
	stored, _, err := w.patch(ctx, node, wanted)
	if stored == nil || stored.ResourceVersion == node.ResourceVersion {
		return nil, err
	}
	return stored, nil
}

// WouldTake reports whether a dry run of Patch stores all of the marking.
func (w *Writer) WouldTake(ctx context.Context, node, wanted *corev1.Node) (bool, error) {
	_, whole, err := w.patch(ctx, node, wanted, client.DryRunAll)
	return whole, err
}

// Paused reports whether the Node is being left alone after a refusal.
func (w *Writer) Paused(node *corev1.Node) bool { return w.refusals.Paused(node) }

func (w *Writer) patch(ctx context.Context, node, wanted *corev1.Node, options ...client.PatchOption) (stored *corev1.Node, whole bool, _ error) {
	if wanted == nil || w.Paused(node) {
		return nil, false, nil
	}
	stored = wanted.DeepCopy()
	switch err := w.kube.Patch(ctx, stored, locked.Patch(node), options...); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || w.refusals.Refused(ctx, node, err):
		return nil, false, nil
	case err != nil:
		return nil, false, fmt.Errorf("tainting node %s, %w", node.Name, err)
	case markingOf(stored) != markingOf(wanted):
		w.refusals.Refused(ctx, node, refusal.ErrUndone)
		return stored, false, nil
	default:
		return stored, true, nil
	}
}

// marking is the part of a Node that a Writer changes.
type marking struct {
	awaiting, drifted corev1.TaintEffect
	cordoned          bool
	closure           string
}

func markingOf(node *corev1.Node) marking {
	effect := func(key string) corev1.TaintEffect {
		return lo.FindOrElse(node.Spec.Taints, corev1.Taint{}, func(taint corev1.Taint) bool { return taint.Key == key }).Effect
	}
	return marking{
		awaiting: effect(apis.AwaitingCompletionTaintKey), drifted: effect(apis.DriftedTaintKey),
		cordoned: node.Spec.Unschedulable, closure: node.Annotations[marks.ClosedAnnotationKey],
	}
}
