package e2e

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// These scripts put a job in the way of a removal.

// deletePool deletes a pool whose key is all that protects a Job, and creates it again.
func (e soakEpisode) deletePool(ctx context.Context) {
	e.startJob(ctx, e.name, soakBatch, lasting(soakSeconds(e.random, 20, 35)))
	e.awaitUpTo(time.Minute, func() bool { return e.hostOf(ctx, e.name) != nil })
	soakLog("%s is deleted", soakBatch)
	e.deleteFor(ctx, soakBatchPool(), soakSeconds(e.random, 10, 30))
	soakLog("%s is created again", soakBatch)
	e.create(ctx, soakBatchPool())
}

// outlastDeadline closes a node behind a job that does not end, and sets or shortens the wait before or afterwards.
func (e soakEpisode) outlastDeadline(ctx context.Context) {
	pool := soakOneOf(e.random, soakFleet, soakWeb, soakRacks)
	e.setWait(ctx, pool, soakOneOf(e.random, "", "Never", "1h", "20s"))
	e.hold(ctx, e.name, pool)
	e.closeHostOf(ctx, e.name)
	// If this is longer than the new wait, a controller that counted from the closing would evict at once.
	e.pause(soakSeconds(e.random, 2, 25))
	e.setWait(ctx, pool, "20s")
	// Drift may have to wait for the budget, the cap and its turn.
	e.awaitUpTo(4*time.Minute, func() bool { return e.hostOf(ctx, e.name) == nil })
	e.setWait(ctx, pool, "")
	e.release(ctx, e.name)
}

// runPipeline runs a step that must be on the node of a job, which is closed. The job ends only after the step.
func (e soakEpisode) runPipeline(ctx context.Context) {
	pool, step := soakOneOf(e.random, soakWeb, soakFleet, soakRacks), e.name+"-step"
	e.hold(ctx, e.name, pool)
	e.closeHostOf(ctx, e.name)
	soakLog("%s must run beside %s", step, e.name)
	e.create(ctx, Pod(Named(step), App(step), inPool(pool), CPU("0"), soakBeside(e.name), lasting(2*time.Second)))
	e.await(ctx, func() bool {
		// Nothing lands on a node that is draining, in stock either.
		host := e.hostOf(ctx, e.name)
		return host == nil || !host.DeletionTimestamp.IsZero() || !slices.ContainsFunc(e.podsOf(ctx, step), soakUnbound)
	})
	e.release(ctx, step)
	e.release(ctx, e.name)
}

// growClosedGroup brings one job after another to an atomic pool that keeps drifting. Each needs a node of its own.
func (e soakEpisode) growClosedGroup(ctx context.Context) {
	// On top of the last episode's nodes, the group would be larger than the cap and never go.
	if !e.awaitUpTo(time.Minute, func() bool { return len(e.members(ctx, soakGang)) == 0 }) {
		return
	}
	jobs := []string{e.name + "-a", e.name + "-b", e.name + "-c"}
	for i, job := range jobs {
		e.hold(ctx, job, soakGang, CPU("3"))
		e.await(ctx, func() bool { return !slices.ContainsFunc(e.podsOf(ctx, job), soakUnbound) })
		if i == len(jobs)-1 || e.playing.Err() != nil {
			break
		}
		e.drift(ctx, soakGang, job)
		e.awaitUpTo(10*time.Second, func() bool { return soakClosed(e.hostOf(ctx, job)) })
	}
	for _, job := range jobs {
		e.release(ctx, job)
	}
}

// hold starts an on-completion pod that runs until it is released.
func (e soakEpisode) hold(ctx context.Context, name, pool string, options ...PodOption) {
	soakLog("%s holds a node of %s", name, pool)
	e.create(ctx, Pod(append([]PodOption{Named(name), App(name), inPool(pool), OnCompletion}, options...)...))
}

// release lets an app's pods succeed, and withdraws those that have no node.
func (e soakEpisode) release(ctx context.Context, app string) {
	for _, pod := range e.podsOf(ctx, app) {
		// The precondition spares a pod that has just been bound.
		withdraw := func() error {
			return e.kube.Delete(ctx, &pod, client.Preconditions{ResourceVersion: &pod.ResourceVersion})
		}
		soakInsist(ctx, func() error {
			if e.get(ctx, &pod) && soakUnbound(pod) {
				return withdraw()
			}
			return nil
		})
		e.annotate(ctx, &pod, runTimeKey, "0s")
	}
}

func (e soakEpisode) setWait(ctx context.Context, pool, wait string) {
	e.setKey(ctx, pool, apis.MaxCompletionWaitAnnotationKey, wait)
}

// closeHostOf makes an app's node drift, alone, and gives Karpenter some time to close it.
func (e soakEpisode) closeHostOf(ctx context.Context, app string) {
	var host *corev1.Node
	if !e.awaitUpTo(time.Minute, func() bool { host = e.hostOf(ctx, app); return host != nil }) {
		return
	}
	// The KWOK provider gives a Node the name of its NodeClaim as its hostname.
	claim := &v1.NodeClaim{ObjectMeta: soakNamed(host.Labels[corev1.LabelHostname])}
	soakLog("%s drifts under %s", claim.Name, app)
	e.annotate(ctx, claim, v1.NodePoolHashAnnotationKey, fmt.Sprint("before-", app))
	e.awaitUpTo(time.Minute, func() bool { return soakClosed(e.hostOf(ctx, app)) })
}

func (e soakEpisode) podsOf(ctx context.Context, app string) []corev1.Pod {
	list := &corev1.PodList{}
	soakInsist(ctx, func() error { return e.kube.List(ctx, list, client.MatchingLabels{"app": app}) })
	return list.Items
}

// hostOf is nil unless a pod of the app is running.
func (e soakEpisode) hostOf(ctx context.Context, app string) *corev1.Node {
	pod, running := lo.Find(e.podsOf(ctx, app), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	node := &corev1.Node{ObjectMeta: soakNamed(pod.Spec.NodeName)}
	return lo.Ternary(running && e.get(ctx, node), node, nil)
}

func soakUnbound(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }

func soakClosed(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == apis.AwaitingCompletionTaintKey && (t.Effect == corev1.TaintEffectNoSchedule || node.Spec.Unschedulable)
	})
}
