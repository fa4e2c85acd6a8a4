// Package view shows core the new kinds of pod as kinds that it already understands. It changes copies, on their way
// out of the cache; nothing is written to users' objects. designs/view.md has the table.
package view

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
)

// Role is what a reader wants objects for.
type Role int

const (
	// Draining is the default: the reader may decide that a pod has to go.
	Draining Role = iota
	// Scheduling finds homes for pods.
	Scheduling
	// Tracking keeps core's picture of the nodes.
	Tracking
)

// rolesByController lists core's controllers that name themselves in their context and are not Draining.
var rolesByController = map[string]Role{
	core.ProvisionerName: Scheduling,
	core.DisruptionName:  Scheduling,
	core.NodeStateName:   Tracking,
}

type roleKey struct{}

// As sets the role for reads under the returned context.
func As(ctx context.Context, role Role) context.Context {
	return context.WithValue(ctx, roleKey{}, role)
}

func roleOf(ctx context.Context) Role {
	if role, ok := ctx.Value(roleKey{}).(Role); ok {
		return role
	}
	return rolesByController[injection.GetControllerName(ctx)]
}

// Client is the client that core is given.
type Client struct {
	client.Client
	// Interruptions and Pauses are nil where none are read.
	Interruptions *fetch.Interruptions
	Pauses        *fetch.Pauses

	keys  keys.Reader
	clock clock.PassiveClock
}

// New wraps a client that shows objects as users wrote them.
func New(plain client.Client, reader keys.Reader, clk clock.PassiveClock) *Client {
	return &Client{Client: plain, keys: reader, clock: clk}
}

// Get translates a Pod or a Node.
func (c *Client) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if err := c.Client.Get(ctx, key, object, opts...); err != nil {
		return err
	}
	switch object := object.(type) {
	case *corev1.Pod:
		return c.translatePod(ctx, object, hosts{})
	case *corev1.Node:
		// Other readers patch the whole list of taints back.
		if roleOf(ctx) == Tracking {
			c.translateNode(object)
		}
	}
	return nil
}

// List translates Pods and PodDisruptionBudgets.
func (c *Client) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if err := c.Client.List(ctx, list, opts...); err != nil {
		return err
	}
	switch list := list.(type) {
	case *corev1.PodList:
		known := hosts{}
		for i := range list.Items {
			if err := c.translatePod(ctx, &list.Items[i], known); err != nil {
				return err
			}
		}
	case *policyv1.PodDisruptionBudgetList:
		for i := range list.Items {
			c.translatePDB(ctx, &list.Items[i])
		}
	}
	return nil
}

// Update refuses Pods, whose translation it would store. A patch is safe: it sends only the caller's own change.
func (c *Client) Update(ctx context.Context, object client.Object, opts ...client.UpdateOption) error {
	if err := refusePod(object); err != nil {
		return err
	}
	return c.Client.Update(ctx, object, opts...)
}

// Status refuses updates of Pods too: that subresource stores annotations.
func (c *Client) Status() client.SubResourceWriter { return c.SubResource("status") }

// SubResource refuses updates of Pods too.
func (c *Client) SubResource(name string) client.SubResourceClient {
	return subResource{c.Client.SubResource(name)}
}

type subResource struct{ client.SubResourceClient }

func (s subResource) Update(ctx context.Context, object client.Object, opts ...client.SubResourceUpdateOption) error {
	if err := refusePod(object); err != nil {
		return err
	}
	return s.SubResourceClient.Update(ctx, object, opts...)
}

func refusePod(object client.Object) error {
	if _, ok := object.(*corev1.Pod); ok {
		return fmt.Errorf("refusing to update pod %s from karpenter-scaledown's translated copy; patch it instead", client.ObjectKeyFromObject(object))
	}
	return nil
}
