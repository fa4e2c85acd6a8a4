package observe

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/karpenter-scaledown/scaledown/internal/engine"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
)

// The wrappers here change no call. They tell the engine which steps of a removal fail.

// Client returns a client that reports refused evictions and deletes, and refused patches of deleted objects.
func Client(inner client.Client, engine *engine.Engine) client.Client {
	return watchedClient{Client: inner, observer: observer{engine: engine}}
}

// CloudProvider returns a provider that reports the failures of Get and Delete.
func CloudProvider(inner cloudprovider.CloudProvider, engine *engine.Engine) cloudprovider.CloudProvider {
	return watchedCloud{CloudProvider: inner, observer: observer{engine: engine}}
}

type observer struct{ engine *engine.Engine }

// noteWrite returns the error that it is given. A conflict says nothing either way: the caller reads again and retries.
func (o observer) noteWrite(verb removal.Verb, object client.Object, err error) error {
	partOfRemoval := verb == removal.Evicting || verb == removal.Removing || object.GetDeletionTimestamp() != nil
	if partOfRemoval && !apierrors.IsConflict(err) {
		o.engine.Report(removal.Called{Call: removal.Call{Verb: verb, Target: string(object.GetUID())}, Err: client.IgnoreNotFound(err)})
	}
	return err
}

func (o observer) noteCloud(verb removal.Verb, providerID string, err error) error {
	o.engine.Report(removal.Called{Call: removal.Call{Verb: verb, Target: providerID}, Err: cloudprovider.IgnoreNodeClaimNotFoundError(err)})
	return err
}

type watchedClient struct {
	client.Client
	observer observer
}

func (c watchedClient) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	return c.observer.noteWrite(removal.Removing, object, c.Client.Delete(ctx, object, opts...))
}

func (c watchedClient) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.observer.noteWrite(removal.Patching, object, c.Client.Patch(ctx, object, patch, opts...))
}

func (c watchedClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c watchedClient) SubResource(name string) client.SubResourceClient {
	return watchedSubResource{SubResourceClient: c.Client.SubResource(name), name: name, observer: c.observer}
}

type watchedSubResource struct {
	client.SubResourceClient
	name     string
	observer observer
}

func (s watchedSubResource) Create(ctx context.Context, object, subResource client.Object, opts ...client.SubResourceCreateOption) error {
	err := s.SubResourceClient.Create(ctx, object, subResource, opts...)
	if s.name != "eviction" {
		return err
	}
	return s.observer.noteWrite(removal.Evicting, object, err)
}

func (s watchedSubResource) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.observer.noteWrite(removal.PatchingStatus, object, s.SubResourceClient.Patch(ctx, object, patch, opts...))
}

type watchedCloud struct {
	cloudprovider.CloudProvider
	observer observer
}

func (c watchedCloud) Get(ctx context.Context, providerID string) (*v1.NodeClaim, error) {
	claim, err := c.CloudProvider.Get(ctx, providerID)
	return claim, c.observer.noteCloud(removal.GettingInstance, providerID, err)
}

func (c watchedCloud) Delete(ctx context.Context, claim *v1.NodeClaim) error {
	return c.observer.noteCloud(removal.DeletingInstance, claim.Status.ProviderID, c.CloudProvider.Delete(ctx, claim))
}
