package cluster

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
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

func (s *Snapshot) StaticPool(name string) (Provider, *inventory.Pool, error) {
	p, pool, err := s.Pool(name)
	if err == nil && !pool.Static() {
		err = exit.Refuse("NodePool %s is dynamic and has no replicas; see kubectl scaledown plan %[1]s", name)
	}
	return p, pool, err
}

// Snapshot is the cluster as its Karpenters see it.
type Snapshot struct {
	Now        time.Time
	Objects    inventory.Objects
	Providers  []Provider
	Unmanaged  []*corev1.Node
	Complaints []string
}

// Provider is the part of a cluster that one Karpenter manages. Each has its own flags, and may be stock.
type Provider struct {
	*inventory.Inventory
	// Stock means that the extension does not seem to run: the companion does, or no NodeClaim has the condition.
	Stock bool
	// Companion is what the companion last published, or nil.
	Companion *marks.Companion
	Flags     marks.Settings
}

// Reading says whether all the extension's keys count on stock.
type Reading bool

const (
	AsFound    Reading = false
	AsExtended Reading = true
)

// Snapshot is enough to tell what Karpenter does with the replicas as they are.
func (c Client) Snapshot(ctx context.Context, how Reading) (*Snapshot, error) {
	s, err := c.SnapshotWithoutVolumes(ctx, how)
	if err != nil {
		return nil, err
	}
	return s, c.FindPins(ctx, s, func(pool *inventory.Pool) bool { return pool.Surplus() > 0 })
}

// SnapshotToShrink is enough to tell what one pool would do at lower replicas. The keys count on stock too, where scale
// gives them effect.
func (c Client) SnapshotToShrink(ctx context.Context, name string) (*Snapshot, error) {
	s, err := c.SnapshotWithoutVolumes(ctx, AsExtended)
	if err != nil {
		return nil, err
	}
	return s, c.FindPins(ctx, s, func(pool *inventory.Pool) bool { return pool.Name == name })
}

func (c Client) SnapshotWithoutVolumes(ctx context.Context, how Reading) (*Snapshot, error) {
	objects, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	s := NewSnapshot(ctx, objects, how, time.Now())
	return s, c.FindSurges(ctx, s)
}

func NewSnapshot(ctx context.Context, objects inventory.Objects, how Reading, now time.Time) *Snapshot {
	poolClass := func(pool *v1.NodePool) schema.GroupKind { return pool.Spec.Template.Spec.NodeClassRef.GroupKind() }
	claimClass := func(claim *v1.NodeClaim) schema.GroupKind { return claim.Spec.NodeClassRef.GroupKind() }
	pools, claims := lo.GroupBy(objects.NodePools, poolClass), lo.GroupBy(objects.NodeClaims, claimClass)
	s := &Snapshot{Now: now, Objects: objects, Unmanaged: objects.Nodes}
	for _, class := range lo.Union(lo.Map(objects.NodePools, func(p *v1.NodePool, _ int) schema.GroupKind { return poolClass(p) }),
		lo.Map(objects.NodeClaims, func(c *v1.NodeClaim, _ int) schema.GroupKind { return claimClass(c) })) {
		own := objects
		own.NodePools, own.NodeClaims, own.Nodes = pools[class], claims[class], s.Unmanaged
		flags := s.settings(own.NodePools)
		p := Provider{Companion: lo.EmptyableToPtr(flags.Companion), Flags: flags}
		p.Stock = p.Companion != nil || looksStock(own.NodeClaims)
		settings := p.settingsFor(how, flags)
		reader := settings.Keys
		settings.Keys.LowestPriority = sync.OnceValue(func() int32 { return reader.LowestAmong(slices.Values(lo.Flatten(lo.Values(objects.Pods)))) })
		p.Inventory = inventory.Build(p.WithCoreOptions(ctx), own, settings, now)
		s.Providers, s.Unmanaged = append(s.Providers, p), p.Unmanaged
	}
	return s
}

// WithCoreOptions returns the context that core's cost of an eviction needs.
func (p Provider) WithCoreOptions(ctx context.Context) context.Context {
	gates := coreoptions.DefaultFeatureGates()
	gates.PodDeletionCostManagement = p.Flags.PodDeletionCostManagement
	return coreoptions.ToContext(ctx, &coreoptions.Options{FeatureGates: gates})
}

// Decide returns the decisions, and the report of each node with what its conditions add.
func (p Provider) Decide() (*decide.Decisions, []explain.Report) {
	decisions := decide.Decide(p.Inventory, ObservedIn(p.Inventory))
	return decisions, lo.Map(explain.Reports(decisions), func(r explain.Report, _ int) explain.Report { return WithStored(r) })
}

func (p Provider) settingsFor(how Reading, flags marks.Settings) inventory.Settings {
	switch {
	case p.Companion != nil && how == AsExtended:
		return inventory.SettingsFrom(marks.Settings{})
	case p.Companion == nil && p.Stock && how == AsFound:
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
func (s *Snapshot) settings(pools []*v1.NodePool) marks.Settings {
	for _, pool := range pools {
		if settings, err := marks.SettingsOf(pool); err != nil {
			s.Complaints = append(s.Complaints, fmt.Sprintf("The controller's flags may be misjudged: %v.", err))
		} else if settings != (marks.Settings{}) {
			return settings
		}
	}
	return marks.Settings{}
}

func (s *Snapshot) Pools() []*inventory.Pool {
	return lo.FlatMap(s.Providers, func(p Provider, _ int) []*inventory.Pool { return lo.Values(p.Pools) })
}

func (s *Snapshot) Nodes() []*inventory.Node {
	return lo.FlatMap(s.Providers, func(p Provider, _ int) []*inventory.Node { return p.Nodes })
}

func (s *Snapshot) Pool(name string) (Provider, *inventory.Pool, error) {
	for _, p := range s.Providers {
		if pool := p.Pools[name]; pool != nil {
			return p, pool, nil
		}
	}
	return Provider{}, nil, exit.With(exit.NotFound, "no NodePool is named %q; kubectl get nodepools lists them", name)
}
