package view

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// host is what a node adds to the meaning of its pods' annotations.
type host struct {
	// node is nil where the Node is gone.
	node  *corev1.Node
	pool  keys.Pool
	terms inventory.Terms
}

// hosts spares one List from looking a node up again for each of its pods.
type hosts map[string]host

func (c *Client) hostOf(ctx context.Context, pod *corev1.Pod, known hosts) (host, error) {
	if h, ok := known[pod.Spec.NodeName]; ok {
		return h, nil
	}
	h, err := c.readHost(ctx, pod.Spec.NodeName)
	if err != nil {
		// Without its node's facts the pod might look evictable, so the whole read fails.
		return host{}, fmt.Errorf("reading the node of pod %s, %w", client.ObjectKeyFromObject(pod), err)
	}
	known[pod.Spec.NodeName] = h
	return h, nil
}

func (c *Client) readHost(ctx context.Context, name string) (host, error) {
	h := host{node: &corev1.Node{}}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, h.node, client.UnsafeDisableDeepCopy); err != nil {
		return host{}, client.IgnoreNotFound(err)
	}
	h.terms = inventory.OpenTerms(h.node)
	poolName := h.node.Labels[v1.NodePoolLabelKey]
	if poolName == "" {
		return h, nil
	}
	pool := &v1.NodePool{}
	err := c.Client.Get(ctx, client.ObjectKey{Name: poolName}, pool, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return host{}, err
	}
	h.pool = c.keys.Pool(pool.Annotations)
	poolGone, taint := err != nil, inventory.TaintStateOf(h.node)
	// The NodeClaim matters only for a deadline, and for a drain, which may be an interruption or outlast its pool.
	if !poolGone && taint.TaintMode != inventory.Closed && h.node.DeletionTimestamp.IsZero() {
		return h, nil
	}
	claim, err := nodeutils.NodeClaimForNode(ctx, c.Client, h.node)
	if err != nil {
		return h, nodeutils.IgnoreDuplicateNodeClaimError(nodeutils.IgnoreNodeClaimNotFoundError(err))
	}
	if poolGone || !inventory.BelongsTo(claim, pool) {
		h.pool = inventory.FormerPoolKeys(c.keys, claim)
	}
	now := c.clock.Now()
	h.terms = inventory.TermsOf(h.node, claim, taint, h.pool, c.Interruptions.Of(ctx, claim).For(claim), c.Pauses.Read(ctx, now).On(poolName, now))
	return h, nil
}
