package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// removeByName names two nodes that run jobs, where the order would take the idle ones. While the request waits, the
// pool is re-applied and loses another node.
func (e soakEpisode) removeByName(ctx context.Context) {
	e.scale(ctx, soakMetal, soakMetalSize)
	var named, others []v1.NodeClaim
	var jobs []string
	// The plugin refuses while there is no leader, the pool is not at its size or a node is protected.
	e.await(ctx, func() bool {
		if e.requested(ctx) {
			return true
		}
		// One that was lost since the last attempt is still there, waiting for this episode's job.
		members := lo.Filter(e.members(ctx, soakMetal), soakServing)
		if len(members) != soakMetalSize {
			return false
		}
		named, others = members[:2], members[2:]
		for _, claim := range named {
			job := fmt.Sprint(e.name, "-", claim.Name)
			jobs = lo.Union(jobs, []string{job})
			e.hold(ctx, job, soakMetal, func(pod *corev1.Pod) { pod.Spec.NodeSelector[corev1.LabelHostname] = claim.Name })
		}
		output, err := e.own.Kubectl(ctx, nil, "scaledown", "remove", named[0].Name, named[1].Status.NodeName, "--yes")
		soakLog("remove %s %s: %s", named[0].Name, named[1].Name, lo.Ternary(err == nil, "accepted", strings.TrimSpace(output)))
		return err == nil
	})

	twists := []func(){func() { e.reapply(ctx, soakMetal) }, func() { e.lose(ctx, others[0], &others[0]) }}
	for _, i := range e.random.Perm(len(twists)) {
		e.pause(soakSeconds(e.random, 1, 8))
		twists[i]()
	}
	e.pause(soakSeconds(e.random, 5, 15))
	takenBack := e.random.IntN(4) == 0
	if takenBack {
		e.scale(ctx, soakMetal, soakMetalSize)
		e.pause(5 * time.Second)
	}
	for _, job := range jobs {
		e.release(ctx, job)
	}
	// The next episode's scale would take the request back, and so hide a named node that stays.
	e.await(ctx, func() bool {
		return takenBack || !slices.ContainsFunc(named, func(claim v1.NodeClaim) bool { return e.get(ctx, &claim) })
	})
}

// requested catches a request that was written though an outage made the plugin fail.
func (e soakEpisode) requested(ctx context.Context) bool {
	return *e.pool(ctx, soakMetal).Spec.Replicas < soakMetalSize
}
