package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/presence"
)

// noteController records which program is about to be the controller. If the last one was another, it ends that one's
// Lease: a real swap is a rolling update, in which the old controller shuts down cleanly, whereas ours was killed.
// A restart of the same program leaves the Lease as the crash left it.
func (c *Cluster) noteController(ctx context.Context, path string) error {
	file := c.dir.path("controller-path")
	last, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if len(last) > 0 && string(last) != path {
		if err := c.endExtensionLeases(ctx); err != nil {
			return fmt.Errorf("ending the Lease of %s: %w", last, err)
		}
	}
	return os.WriteFile(file, []byte(path), 0o600)
}

func (c *Cluster) endExtensionLeases(ctx context.Context) error {
	kube, err := c.client()
	if err != nil {
		return err
	}
	leases, ofExtension := &coordinationv1.LeaseList{}, client.MatchingLabels{presence.LabelKey: string(presence.Extension)}
	if err := kube.List(ctx, leases, client.InNamespace(presence.Namespace), ofExtension); err != nil {
		return err
	}
	for i := range leases.Items {
		if err := kube.Patch(ctx, &leases.Items[i], client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":null}}`))); err != nil {
			return err
		}
	}
	return nil
}
