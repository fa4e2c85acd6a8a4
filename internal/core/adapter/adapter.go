// Package adapter hides how the minors of core differ. Each minor has two files: what it brought, and what came before
// it. The build tag core_v1_14 or core_v1_16 picks among them, and without one they fit the minor in go.mod.
// designs/cores.md has the reasons.
package adapter

import (
	"context"
	"fmt"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	// That package fails first, and with a message, where the tag does not fit core.
	_ "github.com/karpenter-scaledown/scaledown/internal/core/adapter/cloud"
)

// Parts are what core's disruption controller and its methods are built from.
type Parts struct {
	Clock         clock.Clock
	CloudProvider cloudprovider.CloudProvider
	// View and Recorder are the client and the recorder that core was given.
	View        client.Client
	Recorder    events.Recorder
	Cluster     *state.Cluster
	Provisioner *provisioning.Provisioner
	Queue       *coredisruption.Queue
}

// Gates are those of core's feature gates that not every minor has.
type Gates struct{ PodDeletionCostManagement, TerminateFirstDrift bool }

// TerminatesFirst says why a command deletes its node without a replacement. It is empty for any other command.
type TerminatesFirst string

// AtNodeLimit is for a static pool that has no room for one.
const AtNodeLimit TerminatesFirst = "static-at-limit"

// Backoff tells whether, and until when, core starts no drift in a pool after failed replacements.
type Backoff func(*v1.NodePool) (until time.Time, holds bool)

// Unhealthy is a condition of a Node that repair tolerates until a time.
type Unhealthy struct {
	Condition corev1.NodeConditionType
	Until     time.Time
}

// Volumes has what each pod's volumes ask of a node.
type Volumes = map[types.UID][]scheduling.Requirements

// Compute is a disruption method's ComputeCommands.
type Compute func(context.Context, map[string]int, ...*coredisruption.Candidate) ([]coredisruption.Command, error)

// Held returns the one pointer in core's struct that is a T. It is for what core shares among its controllers and offers
// no way to reach. The caller must use it only through its own methods.
func Held[T, Owner any](owner *Owner) (T, error) {
	var found []T
	for _, field := range reflect.ValueOf(owner).Elem().Fields() {
		if field.Kind() == reflect.Pointer && !field.IsNil() {
			if value, is := reflect.TypeAssert[T](reflect.NewAt(field.Type().Elem(), field.UnsafePointer())); is {
				found = append(found, value)
			}
		}
	}
	if len(found) != 1 {
		var none T
		return none, fmt.Errorf("its %T holds %d of %s, not 1", owner, len(found), reflect.TypeFor[T]())
	}
	return found[0], nil
}

// SortsBySavings has core sort two nodes for consolidation, and reports whether the one that saves more came before the
// one that costs less to disrupt. That has changed within a minor, and breaks no build.
func SortsBySavings(ctx context.Context) bool {
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "pool"}}
	cheap := &coredisruption.Candidate{NodePool: pool, DisruptionCost: 1, RescheduleDisruptionCost: 2, Price: 1}
	saving := &coredisruption.Candidate{NodePool: pool, DisruptionCost: 2, RescheduleDisruptionCost: 3, Price: 100}
	return new(coredisruption.SingleNodeConsolidation).SortCandidates(ctx, []*coredisruption.Candidate{cheap, saving})[0] == saving
}
