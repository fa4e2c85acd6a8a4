package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/inventory/fetch"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

const removalsUnread = "Could not read the NodeRemovals (%s). This answer does not know whose turn it is in a rollout, " +
	"or which groups have begun to go."

// Contents is what a command has read of a cluster.
type Contents struct {
	Objects inventory.Objects
	Leases  presence.Leases
	// LeasesErr is set where the Leases could not be read, so that nobody knows which controller runs.
	LeasesErr error
	// Complaints say what could not be read, and what the answer therefore does not know.
	Complaints []string
	Now        time.Time
}

// Read makes eight lists, however large the cluster is. It can do without the Leases, the NodeRemovals and the DisruptionPauses.
func (c Client) Read(ctx context.Context) (Contents, error) {
	var contents Contents
	var removals []*v1alpha1.NodeRemoval
	var pauses inventory.Pauses
	var removalsErr, pausesErr error
	var optional sync.WaitGroup
	optional.Go(func() { contents.Leases, contents.LeasesErr = c.Leases.List(ctx) })
	optional.Go(func() { removals, removalsErr = c.Removals(ctx, inUse) })
	optional.Go(func() { pauses, pausesErr = c.Pauses(ctx) })
	objects, err := fetch.Everything(ctx, c.pages)
	optional.Wait()
	if apierrors.IsNotFound(err) {
		return Contents{}, exit.With(exit.Failed,
			"the cluster does not serve nodepools.karpenter.sh/v1; install Karpenter's CRDs or choose another --context")
	} else if err != nil {
		return Contents{}, err
	}
	// Without the right to read events, the records still show most interruptions.
	objects.Removals, objects.Interruptions = removals, fetch.NewInterruptions(c.pages).Of(ctx, objects.NodeClaims...)
	objects.Pauses = pauses
	contents.Objects, contents.Now = objects, c.Clock.Now()
	contents.Complaints = LeaseComplaints(contents.Leases, contents.LeasesErr)
	// Stock has no records, so it does not matter there that they cannot be listed.
	onStock := contents.LeasesErr == nil && len(contents.Leases.Items) == 0
	if client.IgnoreNotFound(removalsErr) != nil && !onStock {
		contents.Complaints = append(contents.Complaints, fmt.Sprintf(removalsUnread, exit.WithAdvice(removalsErr)))
	}
	if client.IgnoreNotFound(pausesErr) != nil && !onStock {
		contents.Complaints = append(contents.Complaints,
			fmt.Sprintf("Could not read the DisruptionPauses (%s). This answer does not know whether one stands.", exit.WithAdvice(pausesErr)))
	}
	return contents, nil
}

var inUse = client.MatchingLabels{v1alpha1.InUseLabelKey: "true"}

// Glance is a snapshot of some pools that is cheap enough to repeat. It leaves out the pods, which are most of a
// cluster, and the controllers' settings, so it tells only which nodes exist and which are to go.
func (c Client) Glance(ctx context.Context, pools ...string) (_ *Snapshot, err error) {
	requirement, err := labels.NewRequirement(v1.NodePoolLabelKey, selection.In, pools)
	if err != nil {
		return nil, err
	}
	own := client.MatchingLabelsSelector{Selector: labels.NewSelector().Add(*requirement)}
	var objects inventory.Objects
	if objects.NodePools, err = c.NodePools(ctx); err != nil {
		return nil, err
	}
	if objects.Nodes, err = List[*corev1.Node](ctx, c, "nodes", &corev1.NodeList{}, own); err != nil {
		return nil, err
	}
	// The records come before the NodeClaims, because a record is finished only after those have gone.
	objects.Removals, err = c.Removals(ctx, inUse)
	if client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if objects.NodeClaims, err = c.NodeClaims(ctx, own); err != nil {
		return nil, err
	}
	return Contents{Objects: objects, Now: c.Clock.Now()}.Build(ctx, AsExtended), nil
}

// WithReplicas returns the contents as they would be once a static pool had been scaled.
func (c Contents) WithReplicas(name string, replicas int64) Contents {
	c.Objects.NodePools = slices.Clone(c.Objects.NodePools)
	for i, pool := range c.Objects.NodePools {
		if pool.Name == name && pool.Spec.Replicas != nil {
			c.Objects.NodePools[i] = Scaled(pool, replicas)
		}
	}
	return c
}

// Scaled returns a static pool as the API server would store it at other replicas.
func Scaled(pool *v1.NodePool, replicas int64) *v1.NodePool {
	pool = pool.DeepCopy()
	if *pool.Spec.Replicas != replicas {
		pool.Spec.Replicas = &replicas
		pool.Generation++
	}
	return pool
}

// WithClaims returns the contents as they would be after an edit of those nodes' NodeClaims.
func (c Contents) WithClaims(nodes []*inventory.Node, edit func(*v1.NodeClaim)) Contents {
	edited := UIDsOf(nodes)
	c.Objects.NodeClaims = slices.Clone(c.Objects.NodeClaims)
	for i, claim := range c.Objects.NodeClaims {
		if edited.Has(claim.UID) {
			c.Objects.NodeClaims[i] = claim.DeepCopy()
			edit(c.Objects.NodeClaims[i])
		}
	}
	return c
}
