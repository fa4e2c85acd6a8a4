package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/sim/usage"
	"github.com/karpenter-scaledown/scaledown/test/fixture"
)

const (
	manyDeployments, oldReplicaSets = 3000, 10
	templateBytes                   = 10_000
	// startUpTime covers the first list of the workloads, at which memory peaks.
	startUpTime = 45 * time.Second
)

// manyWorkloads starts the extension twice on one cluster. The start without the flag takes the place of stock in the table.
func (b bench) manyWorkloads(ctx context.Context) ([]row, error) {
	var peaks [2]float64
	err := onSite(ctx, b.ours, func(s *site) error {
		if err := s.KillController(); err != nil {
			return err
		}
		if err := inParallel(ctx, 0, manyDeployments, s.createWorkload); err != nil {
			return err
		}
		for i, flag := range []bool{false, true} {
			if err := s.StartController(ctx, fmt.Sprint("--surge-before-evicting=", flag)); err != nil {
				return err
			}
			for start := time.Now(); time.Since(start) < startUpTime; {
				used, err := usage.Read(ctx, s.MetricsURL())
				peaks[i] = max(peaks[i], float64(used.MemoryBytes)/(1<<20))
				if err := errors.Join(err, pause(ctx, time.Second)); err != nil {
					return err
				}
			}
			if err := s.KillController(); err != nil {
				return err
			}
		}
		return nil
	})
	return []row{newRow("memory without and with surges (MiB)", peaks[0], peaks[1], atMostMore(50))}, err
}

// createWorkload makes a Deployment with one ReplicaSet that wants a pod, and the old ones. No controller may act on
// them, or the bench would measure the cluster: the ReplicaSets are not the Deployment's, which is paused at 0 replicas,
// and their pod is refused for its missing ServiceAccount.
func (s *site) createWorkload(ctx context.Context, i int) error {
	service := fixture.NewService(fmt.Sprint("app-", i), 0)
	bulk := []corev1.EnvVar{{Name: "BULK", Value: strings.Repeat("x", templateBytes)}}
	service.Deployment.Spec.Paused, service.Deployment.Spec.Template.Spec.Containers[0].Env = true, bulk
	if err := s.kube.Create(ctx, service.Deployment); err != nil {
		return err
	}
	for revision := range oldReplicaSets + 1 {
		replicaSet := fixture.NewService(fmt.Sprint("app-", i, "-", revision), 0).ReplicaSet
		replicaSet.OwnerReferences, replicaSet.Spec.Template.Spec.Containers[0].Env = nil, bulk
		if revision == oldReplicaSets {
			replicaSet.Spec.Replicas, replicaSet.Spec.Template.Spec.ServiceAccountName = new(int32(1)), "missing"
		}
		if err := s.kube.Create(ctx, replicaSet); err != nil {
			return err
		}
	}
	return nil
}
