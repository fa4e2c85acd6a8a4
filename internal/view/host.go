package view

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/keys"
)

// host is what a node adds to the meaning of its pods' annotations.
type host struct {
	pool    keys.Pool
	overdue bool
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
	node := &corev1.Node{}
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy); err != nil {
		return host{}, client.IgnoreNotFound(err)
	}
	pool, err := c.poolKeys(ctx, node.Labels[v1.NodePoolLabelKey])
	admission, since := inventory.AdmissionOf(node)
	if err != nil || admission != inventory.Closed {
		return host{pool: pool}, err
	}
	claim, err := nodeutils.NodeClaimForNode(ctx, c.Client, node)
	if err != nil {
		return host{pool: pool}, nodeutils.IgnoreDuplicateNodeClaimError(nodeutils.IgnoreNodeClaimNotFoundError(err))
	}
	return host{pool: pool, overdue: inventory.Passed(inventory.Deadline(since, pool, claim), c.clock.Now())}, nil
}

func (c *Client) poolKeys(ctx context.Context, name string) (keys.Pool, error) {
	if name == "" {
		return keys.Pool{}, nil
	}
	nodePool := &v1.NodePool{}
	err := c.Client.Get(ctx, client.ObjectKey{Name: name}, nodePool, client.UnsafeDisableDeepCopy)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.lastSeenPools[name] = c.keys.Pool(nodePool.Annotations)
	}
	return c.lastSeenPools[name], client.IgnoreNotFound(err)
}

// LastSeenPools returns the keys that the view goes by for pools that have been deleted, and for others.
func (c *Client) LastSeenPools() map[string]keys.Pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.lastSeenPools)
}
