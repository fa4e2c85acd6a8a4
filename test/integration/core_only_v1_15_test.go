//go:build !core_v1_14 && !core_v1_16

package integration

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator"
)

func drainWith(t *terminator.Terminator, node *corev1.Node) error {
	return t.Drain(ctx, node, nil, terminator.ForceDelete)
}
