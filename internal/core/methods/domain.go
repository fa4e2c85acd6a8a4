package methods

import (
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter/cloud"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// keepInDomain has each static replacement launched in the domain of the node that it replaces. Core gives it the bare
// template, and a rollout zone by zone could end with all nodes in one. Where the pool cannot launch in that domain, as
// after it has dropped the zone, the replacement may go anywhere.
func (d *staticDrift) keepInDomain(ctx context.Context, pool *inventory.Pool, commands []coredisruption.Command) {
	label := pool.Keys.Rollout.DomainLabel
	if label == "" || len(commands) == 0 {
		return
	}
	instanceTypes, err := d.CloudProvider.GetInstanceTypes(ctx, pool.NodePool)
	if err != nil {
		log.FromContext(ctx).Error(err, "failed keeping replacements in their domain", "NodePool", pool.Name)
		return
	}
	for _, command := range commands {
		value := command.Candidates[0].Labels()[label]
		for _, replacement := range command.Replacements {
			replacement.Requirements = within(replacement.Requirements, label, value, instanceTypes)
		}
	}
}

// within returns the requirements narrowed to one value of a label, or as they are where no such node could be launched.
func within(requirements scheduling.Requirements, label, value string, instanceTypes []*cloudprovider.InstanceType) scheduling.Requirements {
	chosenAtLaunch := label == corev1.LabelTopologyZone || label == v1.CapacityTypeLabelKey || requirements.Has(label)
	if value == "" || !chosenAtLaunch || !requirements.Get(label).Has(value) || requirements.Get(label).NodeSelectorRequirement().MinValues != nil {
		return requirements
	}
	// The static commands of one call share the map.
	narrowed := maps.Clone(requirements)
	narrowed.Add(scheduling.NewRequirement(label, corev1.NodeSelectorOpIn, value))
	return lo.Ternary(canLaunch(instanceTypes, narrowed), narrowed, requirements)
}

func canLaunch(instanceTypes []*cloudprovider.InstanceType, requirements scheduling.Requirements) bool {
	return slices.ContainsFunc(instanceTypes, func(it *cloudprovider.InstanceType) bool {
		return it.Requirements.Intersects(requirements) == nil && cloud.Launchable(it.Offerings).HasCompatible(requirements)
	})
}
