package methods

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/core/simulate"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Drift launches what the pods need, which for an idle node is nothing. A rollout would thus take a pool below its
// floors, and nothing would bring it back. This file adds the replacements that the floors need to drift's command.

// keepFloors returns the command with those replacements. If they cannot be launched, the verdict says why.
func (d *drift) keepFloors(ctx context.Context, nodes []*inventory.Node, command coredisruption.Command) (coredisruption.Command, decide.Verdict, error) {
	pool := nodes[0].Pool
	short := pack.ShortfallWithout(pool, nodes)
	// A node that terminates first has pods, for which core launches into the reservation that it frees.
	if len(short) == 0 || adapter.TerminatesFirstIn(command) != "" {
		return command, canGo, nil
	}
	replaced := 0
	for _, r := range command.Replacements {
		if r.NodePoolName == pool.Name {
			short, replaced = sizeFor(r.NodeClaim, short), replaced+1
		}
	}
	if starting := d.startingUnawaited(pool); len(short) > 0 && len(starting) > 0 {
		return coredisruption.Command{}, decide.Verdict{Finding: decide.OnlyBootingNodes, Booting: starting, ForFloor: true}, nil
	}
	simulator := simulate.Simulator{View: d.View, Cluster: d.Cluster, Provisioner: d.Provisioner, Clock: d.Clock}
	for ; len(short) > 0; replaced++ {
		claim, err := simulator.BareNode(ctx, pool, nodes, newClaims(command))
		if refusal, refused := errors.AsType[simulate.Refusal](err); refused {
			return coredisruption.Command{}, decide.Verdict{Finding: decide.NoReplacementForFloor, Quote: quote(refusal.Error())}, nil
		} else if err != nil {
			return coredisruption.Command{}, failed, err
		}
		if replaced < len(nodes) {
			resemble(claim, nodes[replaced])
		}
		short = sizeFor(claim, short)
		command.Replacements = append(command.Replacements, &coredisruption.Replacement{NodeClaim: claim})
	}
	return command, canGo, nil
}

// startingUnawaited names the pool's new NodeClaims that are still starting, and that no command waits for. Core keeps a
// replacement that it has given up on, so under a bad image each try would otherwise leave one more machine behind.
func (d *drift) startingUnawaited(pool *inventory.Pool) []string {
	awaited := sets.New[string]()
	for _, command := range d.Queue.GetCommands() {
		awaited.Insert(lo.Map(command.Replacements, func(r *coredisruption.Replacement, _ int) string { return r.Name })...)
	}
	return lo.FilterMap(pool.Active, func(n *inventory.Node, _ int) (string, bool) {
		return n.Claim.Name, !n.Initialized && !n.Drifted() && !awaited.Has(n.Claim.Name)
	})
}

func newClaims(command coredisruption.Command) []*scheduling.NodeClaim {
	return lo.Map(command.Replacements, func(r *coredisruption.Replacement, _ int) *scheduling.NodeClaim { return r.NodeClaim })
}

// resemble keeps the old node's capacity type, size, zone and other labels where the pool still offers them. No pod says
// what an idle node is kept for, and the cheapest offer would make a floor of spot nodes that are too small to be of use.
func resemble(claim *scheduling.NodeClaim, old *inventory.Node) {
	keep := func(label, value string) {
		claim.Requirements = within(claim.Requirements, label, value, claim.InstanceTypeOptions)
	}
	keep(v1.CapacityTypeLabelKey, old.Label(v1.CapacityTypeLabelKey))
	if old.Label(v1.CapacityTypeLabelKey) == v1.CapacityTypeReserved {
		keep(v1.CapacityTypeLabelKey, v1.CapacityTypeOnDemand)
	}
	narrow(claim, func(it *cloudprovider.InstanceType) bool { return it.Name == old.Label(corev1.LabelInstanceTypeStable) })
	narrow(claim, func(it *cloudprovider.InstanceType) bool {
		return lo.EveryBy([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
			return it.Capacity.Name(name, resource.DecimalSI).Cmp(old.Capacity(name)) >= 0
		})
	})
	keep(corev1.LabelTopologyZone, old.Label(corev1.LabelTopologyZone))
	for _, requirement := range old.Pool.Spec.Template.Spec.Requirements {
		keep(requirement.Key, old.Label(requirement.Key))
	}
	narrow(claim, func(*cloudprovider.InstanceType) bool { return true })
}

// sizeFor keeps the instance types that make up the shortfall, or else come closest, and returns what is left of it.
// A resource that no type is known to have, such as a device plugin's, is dropped: more nodes would bring none of it.
func sizeFor(claim *scheduling.NodeClaim, short pack.Shortfall) pack.Shortfall {
	least, unknown := corev1.ResourceList{}, []corev1.ResourceName{}
	for _, name := range slices.Sorted(maps.Keys(short)) {
		if name == resources.Node {
			continue
		}
		lack := func(it *cloudprovider.InstanceType) float64 { return short.Less(it.Capacity)[name] }
		best := lo.Min(lo.Map(claim.InstanceTypeOptions, func(it *cloudprovider.InstanceType, _ int) float64 { return lack(it) }))
		narrow(claim, func(it *cloudprovider.InstanceType) bool { return lack(it) == best })
		smallest := lo.MaxBy(claim.InstanceTypeOptions, func(a, b *cloudprovider.InstanceType) bool { return lack(a) > lack(b) })
		if least[name] = smallest.Capacity[name]; lack(smallest) == short[name] {
			unknown = append(unknown, name)
		}
	}
	return lo.OmitByKeys(short.Less(least), unknown)
}

// narrow keeps the claim's instance types that pass, unless that would leave none, or too few for its minValues.
func narrow(claim *scheduling.NodeClaim, keep func(*cloudprovider.InstanceType) bool) {
	kept := lo.Filter(claim.InstanceTypeOptions, func(it *cloudprovider.InstanceType, _ int) bool {
		return keep(it) && canLaunch([]*cloudprovider.InstanceType{it}, claim.Requirements)
	})
	if _, _, err := kept.SatisfiesMinValues(claim.Requirements); err == nil && len(kept) > 0 {
		claim.InstanceTypeOptions = kept
	}
}
