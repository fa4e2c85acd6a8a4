package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Volumes has the PersistentVolume of each bound PersistentVolumeClaim.
type Volumes map[types.NamespacedName]*corev1.PersistentVolume

// Pin is a pod that its volumes tie to some of its pool's nodes, mostly those of one zone.
type Pin struct {
	Pod *corev1.Pod
	// Others are the active nodes that the pod could move to, each with room for it. Pins share this slice, which may include Own.
	Others []*Node
	// Own is the node that the pod runs on, or nil if that is leaving.
	Own *Node
}

// Stranded reports whether the pod loses the last node that it can use if those nodes go.
func (p Pin) Stranded(goes func(*Node) bool) bool {
	return (p.Own == nil || goes(p.Own)) && lo.EveryBy(p.Others, goes)
}

// Hosts returns the nodes that the pod can use. There is at least one.
func (p Pin) Hosts() []*Node {
	if p.Own == nil || slices.Contains(p.Others, p.Own) {
		return p.Others
	}
	return append(slices.Clip(p.Others), p.Own)
}

// VolumeClaims lists the claims whose volumes FindPins needs.
func (p *Pool) VolumeClaims() []types.NamespacedName {
	var claims []types.NamespacedName
	for _, n := range p.Nodes {
		for _, pod := range n.Movable {
			claims = append(claims, ClaimsOf(pod)...)
		}
	}
	return lo.Uniq(claims)
}

// ClaimsOf names a pod's PersistentVolumeClaims. It leaves out generic ephemeral volumes: the pod's successor
// gets a new one, wherever it lands.
func ClaimsOf(pod *corev1.Pod) []types.NamespacedName {
	var claims []types.NamespacedName
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].PersistentVolumeClaim; source != nil {
			claims = append(claims, types.NamespacedName{Namespace: pod.Namespace, Name: source.ClaimName})
		}
	}
	return claims
}

// FindPins sets the pool's Pins and its nodes' LastFor. It is not part of Build, because only a static pool that
// shrinks is worth reading volumes for. The pods of leaving nodes count too: they are about to need another.
func (p *Pool) FindPins(volumes Volumes) {
	finder := newHostFinder(p.Active)
	for _, n := range p.Nodes {
		for _, pod := range n.Movable {
			limits := lo.FlatMap(ClaimsOf(pod), func(claim types.NamespacedName, _ int) []*corev1.NodeSelector { return limitsOf(volumes[claim]) })
			if len(limits) == 0 {
				continue
			}
			if pin := (Pin{Pod: pod, Others: finder.hosts(pod, limits), Own: lo.Ternary(n.Leaving(), nil, n)}); pin.Own != nil || len(pin.Others) > 0 {
				p.Pins = append(p.Pins, pin)
			}
		}
	}
	// The same pod is named each time.
	slices.SortFunc(p.Pins, func(a, b Pin) int {
		return cmp.Or(cmp.Compare(a.Pod.Namespace, b.Pod.Namespace), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	for _, pin := range p.Pins {
		if len(pin.Others) <= 1 && len(pin.Hosts()) == 1 {
			last := pin.Hosts()[0]
			last.LastFor = cmp.Or(last.LastFor, pin.Pod)
		}
	}
}

// limitsOf returns what a volume, which may be nil, requires of a node. Like the scheduler's VolumeZone plugin it heeds
// the zone labels of volumes that are older than nodeAffinity.
func limitsOf(volume *corev1.PersistentVolume) []*corev1.NodeSelector {
	if volume == nil {
		return nil
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return []*corev1.NodeSelector{affinity.Required}
	}
	if zones := cmp.Or(volume.Labels[corev1.LabelTopologyZone], volume.Labels[corev1.LabelFailureDomainBetaZone]); zones != "" {
		return []*corev1.NodeSelector{{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: strings.Split(zones, "__")},
		}}}}}
	}
	return nil
}
