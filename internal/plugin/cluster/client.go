package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
)

const FieldOwner = "kubectl-scaledown"

// Client is a connection to the API server.
type Client struct {
	client.Client
	ChunkSize uint32
}

// Read makes five lists, however large the cluster is. The NodePools come first, so that one which has not changed since
// vouches for all that was read after it.
func (c Client) Read(ctx context.Context) (inventory.Objects, error) {
	pools, err := c.NodePools(ctx)
	if err != nil {
		return inventory.Objects{}, err
	}
	objects := inventory.Objects{NodePools: pools, Pods: map[string][]*corev1.Pod{}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		objects.NodeClaims, err = c.NodeClaims(ctx)
		return err
	})
	group.Go(func() (err error) {
		objects.Nodes, err = List[*corev1.Node](ctx, c, "nodes", &corev1.NodeList{})
		return err
	})
	group.Go(func() (err error) {
		objects.PDBs, err = List[*policyv1.PodDisruptionBudget](ctx, c, "poddisruptionbudgets", &policyv1.PodDisruptionBudgetList{})
		return err
	})
	group.Go(func() error {
		pods, err := List[*corev1.Pod](ctx, c, "pods", &corev1.PodList{})
		for _, pod := range pods {
			objects.Pods[pod.Spec.NodeName] = append(objects.Pods[pod.Spec.NodeName], pod)
		}
		return err
	})
	err = group.Wait()
	return objects, err
}

func (c Client) NodePools(ctx context.Context) ([]*v1.NodePool, error) {
	return List[*v1.NodePool](ctx, c, "nodepools.karpenter.sh", &v1.NodePoolList{})
}

// Answers reports whether the extension or the companion takes a probe off any of the pools in time.
func (c Client) Answers(ctx context.Context, target probe.Target, pools []*v1.NodePool, timeout time.Duration) (bool, error) {
	return probe.Cluster{Client: c, NodePools: c.NodePools}.Answers(ctx, target, pools, timeout)
}

func (c Client) NodeClaims(ctx context.Context, opts ...client.ListOption) ([]*v1.NodeClaim, error) {
	return List[*v1.NodeClaim](ctx, c, "nodeclaims.karpenter.sh", &v1.NodeClaimList{}, opts...)
}

// List reads every page of a list. T is the type of its items.
func List[T client.Object](ctx context.Context, c Client, resource string, empty client.ObjectList, opts ...client.ListOption) ([]T, error) {
	var items []T
	for token := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		err := c.List(ctx, page, append([]client.ListOption{client.Limit(c.ChunkSize), client.Continue(token)}, opts...)...)
		if apierrors.IsNotFound(err) {
			return nil, exit.With(exit.Failed, "the cluster does not serve %s/v1; install Karpenter's CRDs or choose another --context", resource)
		} else if err != nil {
			return nil, fmt.Errorf("listing %s, %w", resource, err)
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			// This is much of a pod's memory, and is read only to tell whether a skip-reschedule pod is a node's agent.
			if pod, ok := item.(*corev1.Pod); ok && !(keys.Reader{}).Pod(pod).SkipReschedule {
				pod.ManagedFields = nil
			}
			items = append(items, item.(T))
			return nil
		}); err != nil {
			return nil, fmt.Errorf("reading the list of %s, %w", resource, err)
		}
		if token = page.GetContinue(); token == "" {
			return items, nil
		}
	}
}

var ErrPoolChanged = errors.New("the nodepool has changed")

func Rejected(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err) || apierrors.IsBadRequest(err)
}

const ParallelWrites = 16
