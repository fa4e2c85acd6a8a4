package disruption

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
)

// The wrappers here change no call. They tell the Observer which steps of a removal fail.

// Client returns a client that notes refused evictions and deletes, and refused patches of deleted objects.
func (o *Observer) Client(inner client.Client) client.Client {
	return watchedClient{Client: inner, observer: o}
}

// CloudProvider returns a provider that notes the failures of Get and Delete.
func (o *Observer) CloudProvider(inner cloudprovider.CloudProvider) cloudprovider.CloudProvider {
	return watchedCloud{CloudProvider: inner, observer: o}
}

// noteWrite returns the error that it is given. A conflict says nothing either way: the caller reads again and retries.
func (o *Observer) noteWrite(v verb, object client.Object, err error) error {
	partOfRemoval := v == evicting || v == deleting || object.GetDeletionTimestamp() != nil
	byGate := errors.Is(err, errHostBooting) || errors.Is(err, errSurging) || coredisruption.IsUnrecoverableError(err)
	if partOfRemoval && !apierrors.IsConflict(err) && !byGate {
		o.refusals.note(call{verb: v, target: string(object.GetUID())}, client.IgnoreNotFound(err), o.clock.Now())
	}
	return err
}

func (o *Observer) noteCloud(v verb, providerID string, err error) error {
	o.refusals.note(call{verb: v, target: providerID}, cloudprovider.IgnoreNodeClaimNotFoundError(err), o.clock.Now())
	return err
}

type watchedClient struct {
	client.Client
	observer *Observer
}

func (c watchedClient) Delete(ctx context.Context, object client.Object, opts ...client.DeleteOption) error {
	return c.observer.noteWrite(deleting, object, c.Client.Delete(ctx, object, opts...))
}

func (c watchedClient) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.observer.noteWrite(patching, object, c.Client.Patch(ctx, object, patch, opts...))
}

func (c watchedClient) Status() client.SubResourceWriter { return c.SubResource("status") }

func (c watchedClient) SubResource(name string) client.SubResourceClient {
	return watchedSubResource{SubResourceClient: c.Client.SubResource(name), name: name, observer: c.observer}
}

type watchedSubResource struct {
	client.SubResourceClient
	name     string
	observer *Observer
}

func (s watchedSubResource) Create(ctx context.Context, object, subResource client.Object, opts ...client.SubResourceCreateOption) error {
	err := s.SubResourceClient.Create(ctx, object, subResource, opts...)
	if s.name != "eviction" {
		return err
	}
	return s.observer.noteWrite(evicting, object, err)
}

func (s watchedSubResource) Patch(ctx context.Context, object client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.observer.noteWrite(patchingStatus, object, s.SubResourceClient.Patch(ctx, object, patch, opts...))
}

type watchedCloud struct {
	cloudprovider.CloudProvider
	observer *Observer
}

func (c watchedCloud) Get(ctx context.Context, providerID string) (*v1.NodeClaim, error) {
	claim, err := c.CloudProvider.Get(ctx, providerID)
	return claim, c.observer.noteCloud(gettingInstance, providerID, err)
}

func (c watchedCloud) Delete(ctx context.Context, claim *v1.NodeClaim) error {
	return c.observer.noteCloud(deletingInstance, claim.Status.ProviderID, c.CloudProvider.Delete(ctx, claim))
}
