package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/watch"
)

const patience = 15 * time.Minute

// site is a local cluster with a watch on its NodeClaims. Polling the API server for them would load what is measured.
type site struct {
	*cluster.Cluster
	kube                            client.Client
	watched                         client.Reader
	controllerMeter, companionMeter *meter
	// firstDeletion is when a NodeClaim was first seen deleted, since it was last cleared.
	firstDeletion atomic.Pointer[time.Time]
}

// onSite runs a measurement on a fresh cluster with that controller.
func onSite(ctx context.Context, controller string, measure func(*site) error) (err error) {
	c, err := cluster.Up(ctx, cluster.Options{ControllerPath: controller})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Down(ctx)) }()
	config, err := c.RESTConfig()
	if err != nil {
		return err
	}
	s := &site{Cluster: c}
	if s.kube, err = client.New(config, client.Options{}); err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	if s.watched, err = watch.Start(watching, config, s.observe, &v1.NodeClaim{}); err != nil {
		return err
	}
	if s.controllerMeter, err = startMeter(watching, config, presence.Extension, s.MetricsURL); err != nil {
		return err
	}
	if s.companionMeter, err = startMeter(watching, config, presence.Companion, s.CompanionMetricsURL); err != nil {
		return err
	}
	return measure(s)
}

func (s *site) observe(claim client.Object, gone bool) {
	if !gone && !claim.GetDeletionTimestamp().IsZero() {
		s.firstDeletion.CompareAndSwap(nil, new(time.Now()))
	}
}

func (s *site) start(ctx context.Context) error {
	return s.StartController(ctx, "--enable-profiling=true")
}

func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, done); err != nil {
		return fmt.Errorf("waiting for %s, %w", what, err)
	}
	return nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(length):
		return nil
	}
}

// awaitClaims returns the NodeClaims once there are that many, and all are initialized and stay.
func (s *site) awaitClaims(ctx context.Context, count int) ([]v1.NodeClaim, error) {
	claims := &v1.NodeClaimList{}
	err := await(ctx, fmt.Sprintf("%d initialized NodeClaims", count), func(ctx context.Context) (bool, error) {
		err := s.watched.List(ctx, claims, client.UnsafeDisableDeepCopy)
		for i := range claims.Items {
			if claim := &claims.Items[i]; !inventory.IsTrue(claim, v1.ConditionTypeInitialized) || !claim.DeletionTimestamp.IsZero() {
				return false, err
			}
		}
		return len(claims.Items) == count, err
	})
	return claims.Items, err
}

// inParallel calls a function for each number of a range.
func inParallel(ctx context.Context, from, to int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := from; i < to; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

func (s *site) awaitPods(ctx context.Context) error {
	return await(ctx, "all pods to run", func(ctx context.Context) (bool, error) {
		pending := &corev1.PodList{}
		err := s.kube.List(ctx, pending, client.MatchingFields{"status.phase": string(corev1.PodPending)}, client.Limit(1))
		if err != nil || len(pending.Items) == 0 {
			return true, err
		}
		// KWOK misses a pod that it sees before its node, until the pod changes.
		touch := fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":%q}}}`, time.Now().Format(time.TimeOnly))
		return false, s.kube.Patch(ctx, &pending.Items[0], client.RawPatch(types.MergePatchType, touch))
	})
}
