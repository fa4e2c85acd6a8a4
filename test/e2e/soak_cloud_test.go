package e2e

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
	"github.com/karpenter-scaledown/scaledown/test/soak"
)

const (
	soakBootDelay = 3 * time.Second
	// soakStartupTime is how long a Node keeps its start-up taint. Controllers get a few turns in that time.
	soakStartupTime = 4 * time.Second
	soakNoCapacity  = "no capacity"
	soakWokenKey    = "example.com/woken"
)

var soakStartupTaint = corev1.Taint{Key: "example.com/starting", Effect: corev1.TaintEffectNoSchedule}

// soakCloud does what a cloud and its machines would, and the KWOK provider does not. It ignores errors, since each
// round does whatever is still to be done.
type soakCloud struct {
	kube client.Client
	// shortage is how many of the next launches fail.
	shortage atomic.Int32
}

func startSoakCloud(kube client.Client) *soakCloud {
	c := &soakCloud{kube: kube}
	repeatForSpec(time.Second, c.round)
	return c
}

func (c *soakCloud) round(ctx context.Context) {
	// Nodes first, so that none is newer than the list that its NodeClaim is sought in.
	nodes, claims := &corev1.NodeList{}, &v1.NodeClaimList{}
	if c.kube.List(ctx, nodes) != nil || c.kube.List(ctx, claims) != nil {
		return
	}
	byName := lo.KeyBy(claims.Items, func(claim v1.NodeClaim) string { return claim.Name })
	for _, node := range nodes.Items {
		claim, found := byName[node.Labels[corev1.LabelHostname]]
		switch {
		case !found || claim.Status.ProviderID != "" && claim.Status.ProviderID != node.Spec.ProviderID:
			c.terminateOrphan(ctx, &node)
		case time.Since(node.CreationTimestamp.Time) < soakStartupTime:
		case node.Status.Phase != corev1.NodeRunning:
			c.wakeKubelet(ctx, &node)
		case claim.Status.NodeName != "":
			c.finishStartup(ctx, &node)
		}
	}
	for _, claim := range claims.Items {
		booting := claim.Status.NodeName == "" && claim.DeletionTimestamp.IsZero()
		switch {
		case claim.Annotations[soak.LostAnnotationKey] == soakNoCapacity:
			_ = c.kube.Delete(ctx, &claim)
		// Core launches only once it has put its finalizer on. Without that, the NodeClaim could go while no controller runs.
		case booting && len(claim.Finalizers) > 0 && c.shortage.Load() > 0:
			c.failLaunch(ctx, &claim)
		case booting:
			c.bootIfForgotten(ctx, &claim)
		}
	}
}

// terminateOrphan clears away the Node that the provider creates even for a launch that was given up or made twice.
func (c *soakCloud) terminateOrphan(ctx context.Context, node *corev1.Node) {
	if node.Labels[v1.NodeRegisteredLabelKey] == "" {
		_ = c.kube.Delete(ctx, node, client.Preconditions{ResourceVersion: &node.ResourceVersion})
	}
}

// wakeKubelet has KWOK look at a Node again. Just after an outage it can fail to create the Node's Lease, or to see
// that it has, and then leaves the Node alone for minutes.
func (c *soakCloud) wakeKubelet(ctx context.Context, node *corev1.Node) {
	others := &coordinationv1.LeaseList{}
	if c.kube.List(ctx, others, client.InNamespace(corev1.NamespaceNodeLease), client.Limit(1)) == nil && len(others.Items) > 0 {
		_ = c.kube.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}, Spec: others.Items[0].Spec,
		})
	}
	woken := node.DeepCopy()
	metav1.SetMetaDataAnnotation(&woken.ObjectMeta, soakWokenKey, time.Now().Format(time.RFC3339))
	_ = c.kube.Patch(ctx, woken, client.MergeFrom(node))
}

func (c *soakCloud) finishStartup(ctx context.Context, node *corev1.Node) {
	started := node.DeepCopy()
	started.Spec.Taints = slices.DeleteFunc(started.Spec.Taints, func(t corev1.Taint) bool { return t.Key == soakStartupTaint.Key })
	if len(started.Spec.Taints) < len(node.Spec.Taints) {
		_ = c.kube.Patch(ctx, started, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
	}
}

// failLaunch has the next round delete the NodeClaim, as core does on an InsufficientCapacityError.
func (c *soakCloud) failLaunch(ctx context.Context, claim *v1.NodeClaim) {
	before := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, soak.LostAnnotationKey, soakNoCapacity)
	if c.kube.Patch(ctx, claim, client.MergeFrom(before)) == nil {
		soakLog("%s fails to launch", claim.Name)
		c.shortage.Add(-1)
	}
}

// bootIfForgotten makes up for the provider, which creates a Node from inside the controller and so can lose it to a
// fault. A real machine would boot regardless.
func (c *soakCloud) bootIfForgotten(ctx context.Context, claim *v1.NodeClaim) {
	launched := claim.StatusConditions().Get(v1.ConditionTypeLaunched)
	if !launched.IsTrue() || claim.Status.ProviderID == "" || time.Since(launched.LastTransitionTime.Time) < 2*soakBootDelay {
		return
	}
	_ = c.kube.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:        strings.TrimPrefix(claim.Status.ProviderID, "kwok://"),
			Labels:      claim.Labels,
			Annotations: map[string]string{KWOKNodeKey: "fake"},
		},
		Spec:   corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: []corev1.Taint{v1.UnregisteredNoExecuteTaint}},
		Status: corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable, Phase: corev1.NodePending},
	})
}
