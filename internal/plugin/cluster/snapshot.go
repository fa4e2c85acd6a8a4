package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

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
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// Snapshot is the cluster as its Karpenters see it.
type Snapshot struct {
	Contents
	Providers []Provider
	// Unmanaged are the Nodes that have no NodeClaim.
	Unmanaged []*corev1.Node
	// Warnings has the contents' complaints, and whatever else limits an answer.
	Warnings []string
}

// Provider is the part of a cluster that one Karpenter manages. Each has its own flags, and may be stock.
type Provider struct {
	*inventory.Inventory
	Controller Controller
}

// Reading says whether all the extension's keys count on stock.
type Reading bool

const (
	// AsFound counts only the keys that the controller gives effect.
	AsFound Reading = false
	// AsExtended counts all, for the commands that give them effect themselves or list what relies on them.
	AsExtended Reading = true
)

// Snapshot reads all that a decision needs.
func (c Client) Snapshot(ctx context.Context, how Reading) (*Snapshot, error) {
	contents, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	return c.Complete(ctx, contents, how)
}

// Complete builds a snapshot, and reads the volumes and workloads that some of its nodes may need for a decision.
func (c Client) Complete(ctx context.Context, contents Contents, how Reading) (*Snapshot, error) {
	s := contents.Build(ctx, how)
	if err := c.findSurges(ctx, s); err != nil {
		return nil, err
	}
	return s, c.findPins(ctx, s)
}

// Build makes an inventory for each provider. It reads nothing.
func (c Contents) Build(ctx context.Context, how Reading) *Snapshot {
	objects := c.Objects
	claimKind := func(claim *v1.NodeClaim) schema.GroupKind { return claim.Spec.NodeClassRef.GroupKind() }
	pools, claims := lo.GroupBy(objects.NodePools, KindOf), lo.GroupBy(objects.NodeClaims, claimKind)
	kinds := slices.SortedFunc(slices.Values(lo.Union(lo.Keys(pools), lo.Keys(claims))), func(a, b schema.GroupKind) int {
		return cmp.Compare(a.String(), b.String())
	})
	s := &Snapshot{Contents: c, Unmanaged: objects.Nodes, Warnings: append([]string{}, c.Complaints...)}
	for _, kind := range kinds {
		own := objects
		own.NodePools, own.NodeClaims, own.Nodes = pools[kind], claims[kind], s.Unmanaged
		own.Removals = lo.Filter(objects.Removals, func(r *v1alpha1.NodeRemoval, _ int) bool {
			return r.Spec.NodeClassKind == kind.String()
		})
		p := Provider{Controller: c.ControllerOf(kind)}
		settings := p.settingsFor(how)
		reader := settings.Keys
		settings.Keys.LowestPriority = sync.OnceValue(func() int32 {
			return reader.LowestAmong(slices.Values(lo.Flatten(lo.Values(objects.Pods))))
		})
		p.Inventory = inventory.Build(p.WithCoreOptions(ctx), own, settings, c.Now)
		s.Providers, s.Unmanaged = append(s.Providers, p), p.Unmanaged
		if p.Controller.Silent() {
			s.Warnings = lo.Union(s.Warnings, []string{SilenceWarning(p.Controller.Lease)})
		}
	}
	return s
}

// SilenceWarning is for an answer that rests on what a silent controller has left.
func SilenceWarning(lease presence.Lease) string {
	return fmt.Sprintf("What is shown may be out of date, because %s. Start it, or run kubectl scaledown cleanup if it has gone for good.", Silence(lease))
}

func (p Provider) settingsFor(how Reading) inventory.Settings {
	switch {
	case p.Controller.Stock() && how == AsExtended:
		honor := p.Controller.Lease.Settings.HonorClusterAutoscalerAnnotations
		return inventory.SettingsFrom(marks.Settings{HonorClusterAutoscalerAnnotations: honor})
	case p.Controller.Kind == StockController:
		return inventory.Settings{Keys: keys.Reader{Stock: true}}
	default:
		return inventory.SettingsFrom(p.Controller.Lease.Settings)
	}
}

// WithCoreOptions returns the context that core's cost of an eviction needs.
func (p Provider) WithCoreOptions(ctx context.Context) context.Context {
	// By name, since not every core has that gate.
	gates := lo.Must(coreoptions.ParseFeatureGates(fmt.Sprint("PodDeletionCostManagement=", p.Controller.Lease.Settings.PodDeletionCostManagement)))
	return coreoptions.ToContext(ctx, &coreoptions.Options{FeatureGates: gates})
}

// Decide returns what the controller would decide, as far as the objects show it.
func (p Provider) Decide() *decide.Decisions {
	return decide.Decide(p.Inventory, observedIn(p.Inventory))
}

// Reports returns the report of each node, with what its conditions add.
func Reports(decisions *decide.Decisions) []explain.Report {
	return lo.Map(explain.Reports(decisions), func(r explain.Report, _ int) explain.Report { return WithStored(r) })
}

// Pools returns the pools of all providers.
func (s *Snapshot) Pools() []*inventory.Pool {
	return lo.FlatMap(s.Providers, func(p Provider, _ int) []*inventory.Pool { return lo.Values(p.Pools) })
}

// Nodes returns an entry for each NodeClaim.
func (s *Snapshot) Nodes() []*inventory.Node {
	return lo.FlatMap(s.Providers, func(p Provider, _ int) []*inventory.Node { return p.Nodes })
}

// Pool finds a pool by its name.
func (s *Snapshot) Pool(name string) (Provider, *inventory.Pool, error) {
	for _, p := range s.Providers {
		if pool := p.Pools[name]; pool != nil {
			return p, pool, nil
		}
	}
	return Provider{}, nil, NoSuchPool(name)
}

// NoSuchPool is the error for a name that no NodePool has.
func NoSuchPool(name string) error {
	return exit.With(exit.NotFound, "no NodePool is named %q; kubectl get nodepools lists them", name)
}

// StaticPool finds a pool by its name, and refuses a dynamic one.
func (s *Snapshot) StaticPool(name string) (Provider, *inventory.Pool, error) {
	p, pool, err := s.Pool(name)
	if err == nil && !pool.Static() {
		err = exit.Refuse("NodePool %s is dynamic and has no replicas; see kubectl scaledown plan %[1]s", name)
	}
	return p, pool, err
}
