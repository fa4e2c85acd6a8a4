package status

import (
	"context"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coremetrics "sigs.k8s.io/karpenter/pkg/metrics"
	disruptionutils "sigs.k8s.io/karpenter/pkg/utils/disruption"

	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/metrics"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// priceLife is how long a pool's price list is used. Some providers work hard to make one.
const priceLife = 5 * time.Minute

type meter struct {
	cloudProvider cloudprovider.CloudProvider
	// gauges drops the series that a pass no longer has.
	gauges   *coremetrics.Store
	catalogs map[string]catalog
	waits    map[types.UID]wait
}

type catalog struct {
	readAt time.Time
	types  map[string]*cloudprovider.InstanceType
}

// series is a pool, and a reason or a state.
type series struct{ pool, value string }

type wait struct {
	series
	since time.Time
}

func newMeter(cloudProvider cloudprovider.CloudProvider) *meter {
	return &meter{cloudProvider: cloudProvider, gauges: coremetrics.NewStore()}
}

func (m *meter) measure(ctx context.Context, inv *inventory.Inventory, reports []explain.Report) {
	m.readPrices(ctx, inv)
	nodes, cost, longest := map[series]float64{}, map[series]float64{}, map[series]float64{}
	for i, n := range inv.Nodes {
		if n.Pool != nil && len(reports[i].Blockers) > 0 {
			s := series{pool: n.Pool.Name, value: string(reports[i].Reason)}
			nodes[s]++
			if written := inventory.Condition(n.Claim, apis.ConditionTypeDisruptionBlocked); written != nil && written.Reason == s.value {
				longest[s] = max(longest[s], age(inv, written.LastTransitionTime.Time))
			}
			cost[s] += disruptionutils.ResolveOfferingPrice(n.Claim.Labels, m.catalogs[s.pool].types[n.Claim.Labels[corev1.LabelInstanceTypeStable]])
		}
	}
	gauges := map[string][]*coremetrics.StoreMetric{}
	for s, count := range nodes {
		labels := map[string]string{metrics.NodePool: s.pool, metrics.Reason: s.value}
		gauges[s.pool] = append(gauges[s.pool],
			&coremetrics.StoreMetric{GaugeMetric: metrics.BlockedNodes, Value: count, Labels: labels},
			&coremetrics.StoreMetric{GaugeMetric: metrics.BlockedCost, Value: cost[s], Labels: labels},
			&coremetrics.StoreMetric{GaugeMetric: metrics.LongestBlocked, Value: longest[s], Labels: labels})
	}
	m.followWaits(inv)
	for s, waits := range lo.GroupBy(lo.Values(m.waits), func(w wait) series { return w.series }) {
		labels := map[string]string{metrics.NodePool: s.pool, metrics.State: s.value}
		ages := lo.Map(waits, func(w wait, _ int) float64 { return age(inv, w.since) })
		gauges[s.pool] = append(gauges[s.pool],
			&coremetrics.StoreMetric{GaugeMetric: metrics.AwaitingNodes, Value: float64(len(waits)), Labels: labels},
			&coremetrics.StoreMetric{GaugeMetric: metrics.LongestWait, Value: lo.Max(ages), Labels: labels})
	}
	m.gauges.ReplaceAll(gauges)
}

func (m *meter) readPrices(ctx context.Context, inv *inventory.Inventory) {
	m.catalogs = lo.MapValues(inv.Pools, func(pool *inventory.Pool, name string) catalog {
		known := m.catalogs[name]
		if inv.Now.Sub(known.readAt) < lo.Ternary(len(known.types) > 0, priceLife, writeGap) {
			return known
		}
		instanceTypes, err := m.cloudProvider.GetInstanceTypes(ctx, pool.NodePool)
		if err != nil {
			log.FromContext(ctx).V(1).Info("keeping the last known prices", "NodePool", name, "error", err.Error())
			return catalog{readAt: inv.Now, types: known.types}
		}
		return catalog{readAt: inv.Now, types: lo.KeyBy(instanceTypes, func(it *cloudprovider.InstanceType) string { return it.Name })}
	})
}

// followWaits observes each wait as it ends or changes its state.
func (m *meter) followWaits(inv *inventory.Inventory) {
	waits := map[types.UID]wait{}
	for _, n := range inv.Nodes {
		if awaited(n) && n.Pool != nil {
			waits[n.Claim.UID] = wait{series: series{pool: n.Pool.Name, value: string(n.WaitState())}, since: lo.Ternary(n.Deleting, n.LeavingSince, n.TaintedAt)}
		}
	}
	for uid, w := range m.waits {
		if waits[uid].series != w.series && !w.since.IsZero() {
			metrics.CompletionWait.Observe(age(inv, w.since), map[string]string{metrics.NodePool: w.pool, metrics.State: w.value})
		}
	}
	m.waits = waits
}

// age is in seconds, and 0 for an unknown start.
func age(inv *inventory.Inventory, since time.Time) float64 {
	return lo.Ternary(since.IsZero(), 0, max(0, inv.Now.Sub(since).Seconds()))
}

// awaited reports whether the node is wanted gone and waits for its jobs.
func awaited(n *inventory.Node) bool { return n.Waiting() && n.WaitState() != inventory.WaitStateOpen }
