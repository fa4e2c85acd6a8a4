package view

import (
	"context"

	"github.com/awslabs/operatorpkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Serve puts the view before a controller that gets its pod from the manager's client, whatever client it was built with.
func (c *Client) Serve(inner controller.Controller, role Role) controller.Controller {
	return served{inner: inner, client: inRole{Client: c, role: role}}
}

type served struct {
	inner  controller.Controller
	client client.Client
}

func (s served) Register(ctx context.Context, m manager.Manager) error {
	return s.inner.Register(ctx, WithClient(m, s.client))
}

// WithClient returns a manager that hands out another client.
func WithClient(m manager.Manager, c client.Client) manager.Manager {
	return servingManager{Manager: m, client: c}
}

type servingManager struct {
	manager.Manager
	client client.Client
}

func (m servingManager) GetClient() client.Client { return m.client }

// inRole sets the role itself: that Get comes before the controller names itself in the context.
type inRole struct {
	client.Client
	role Role
}

func (r inRole) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	return r.Client.Get(As(ctx, r.role), key, object, opts...)
}
