package plugin

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// snapshot is the cluster as its Karpenters see it.
type snapshot struct {
	now        time.Time
	objects    inventory.Objects
	providers  []provider
	unmanaged  []*corev1.Node
	complaints []string
}

// provider is the part of a cluster that one Karpenter manages. Each has its own flags, and may be stock.
type provider struct {
	*inventory.Inventory
	// stock means that the extension does not seem to run: the companion does, or no NodeClaim has the condition.
	stock bool
	// companion is what the companion last published, or nil.
	companion *marks.Companion
	flags     marks.Settings
}

// reading says whether all the extension's keys count on stock.
type reading bool

const (
	asFound    reading = false
	asExtended reading = true
)

// snapshot is enough to tell what Karpenter does with the replicas as they are.
func (c cluster) snapshot(ctx context.Context, how reading) (*snapshot, error) {
	s, err := c.snapshotWithoutVolumes(ctx, how)
	if err != nil {
		return nil, err
	}
	return s, c.findPins(ctx, s, func(pool *inventory.Pool) bool { return pool.Surplus() > 0 })
}

// snapshotToShrink is enough to tell what one pool would do at lower replicas. The keys count on stock too, where scale
// gives them effect.
func (c cluster) snapshotToShrink(ctx context.Context, name string) (*snapshot, error) {
	s, err := c.snapshotWithoutVolumes(ctx, asExtended)
	if err != nil {
		return nil, err
	}
	return s, c.findPins(ctx, s, func(pool *inventory.Pool) bool { return pool.Name == name })
}

func (c cluster) snapshotWithoutVolumes(ctx context.Context, how reading) (*snapshot, error) {
	objects, err := c.read(ctx)
	if err != nil {
		return nil, err
	}
	s := newSnapshot(ctx, objects, how, time.Now())
	return s, c.findSurges(ctx, s)
}

func newSnapshot(ctx context.Context, objects inventory.Objects, how reading, now time.Time) *snapshot {
	poolClass := func(pool *v1.NodePool) schema.GroupKind { return pool.Spec.Template.Spec.NodeClassRef.GroupKind() }
	claimClass := func(claim *v1.NodeClaim) schema.GroupKind { return claim.Spec.NodeClassRef.GroupKind() }
	pools, claims := lo.GroupBy(objects.NodePools, poolClass), lo.GroupBy(objects.NodeClaims, claimClass)
	s := &snapshot{now: now, objects: objects, unmanaged: objects.Nodes}
	for _, class := range lo.Union(lo.Map(objects.NodePools, func(p *v1.NodePool, _ int) schema.GroupKind { return poolClass(p) }),
		lo.Map(objects.NodeClaims, func(c *v1.NodeClaim, _ int) schema.GroupKind { return claimClass(c) })) {
		own := objects
		own.NodePools, own.NodeClaims, own.Nodes = pools[class], claims[class], s.unmanaged
		flags := s.settings(own.NodePools)
		p := provider{companion: lo.EmptyableToPtr(flags.Companion), flags: flags}
		p.stock = p.companion != nil || looksStock(own.NodeClaims)
		settings := p.settingsFor(how, flags)
		reader := settings.Keys
		settings.Keys.LowestPriority = sync.OnceValue(func() int32 { return reader.LowestAmong(slices.Values(lo.Flatten(lo.Values(objects.Pods)))) })
		p.Inventory = inventory.Build(p.withCoreOptions(ctx), own, settings, now)
		s.providers, s.unmanaged = append(s.providers, p), p.Unmanaged
	}
	return s
}

// withCoreOptions returns the context that core's cost of an eviction needs.
func (p provider) withCoreOptions(ctx context.Context) context.Context {
	gates := coreoptions.DefaultFeatureGates()
	gates.PodDeletionCostManagement = p.flags.PodDeletionCostManagement
	return coreoptions.ToContext(ctx, &coreoptions.Options{FeatureGates: gates})
}

// decide returns the decisions, and the report of each node with what its conditions add.
func (p provider) decide() (*decide.Decisions, []explain.Report) {
	decisions := decide.Decide(p.Inventory, observedIn(p.Inventory))
	return decisions, lo.Map(explain.Reports(decisions), func(r explain.Report, _ int) explain.Report { return withStored(r) })
}

func (p provider) settingsFor(how reading, flags marks.Settings) inventory.Settings {
	switch {
	case p.companion != nil && how == asExtended:
		return inventory.SettingsFrom(marks.Settings{})
	case p.companion == nil && p.stock && how == asFound:
		return inventory.Settings{Keys: keys.Reader{Stock: true}}
	default:
		return inventory.SettingsFrom(flags)
	}
}

// looksStock is false without NodeClaims: there is nothing to tell by, and nothing to explain.
func looksStock(claims []*v1.NodeClaim) bool {
	return len(claims) > 0 && !slices.ContainsFunc(claims, func(claim *v1.NodeClaim) bool {
		return inventory.Condition(claim, apis.ConditionTypeDisruptionBlocked) != nil
	})
}

// settings returns the first that are not the defaults, because a pool that has just been created has none yet.
func (s *snapshot) settings(pools []*v1.NodePool) marks.Settings {
	for _, pool := range pools {
		if settings, err := marks.SettingsOf(pool); err != nil {
			s.complaints = append(s.complaints, fmt.Sprintf("The controller's flags may be misjudged: %v.", err))
		} else if settings != (marks.Settings{}) {
			return settings
		}
	}
	return marks.Settings{}
}

func (s *snapshot) pools() []*inventory.Pool {
	return lo.FlatMap(s.providers, func(p provider, _ int) []*inventory.Pool { return lo.Values(p.Pools) })
}

func (s *snapshot) nodes() []*inventory.Node {
	return lo.FlatMap(s.providers, func(p provider, _ int) []*inventory.Node { return p.Nodes })
}

func (s *snapshot) pool(name string) (provider, *inventory.Pool, error) {
	for _, p := range s.providers {
		if pool := p.Pools[name]; pool != nil {
			return p, pool, nil
		}
	}
	return provider{}, nil, fail(exitNotFound, "no NodePool is named %q; kubectl get nodepools lists them", name)
}
