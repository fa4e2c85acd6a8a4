package surge_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/decide/surge"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// spreadOut has one node a zone for each count, with so many pods of web on it, and in the first zone a node "old" with
// the pods that move.
func spreadOut(moving int, counts []int, edit func(*corev1.TopologySpreadConstraint)) Cluster {
	web := NewService("web", int32(moving+lo.Sum(counts)))
	machine := func(name string, zone, pods int) *Machine {
		return NewMachine("pool", name, Zone(fmt.Sprint("zone-", zone)), Running(lo.Times(pods, func(i int) *corev1.Pod {
			pod := web.Pod(fmt.Sprint(name, "-", i), Surging, Spread("web", corev1.LabelTopologyZone, corev1.NodeInclusionPolicyIgnore))
			edit(&pod.Spec.TopologySpreadConstraints[0])
			return pod
		})...))
	}
	c := ClusterOf(Pool("pool"), machine("old", 0, moving))
	for zone, pods := range counts {
		c.Machines = append(c.Machines, machine(fmt.Sprint("n", zone), zone, pods))
	}
	c.Keys, c.Workloads = keys.Reader{Surge: true}, Workloads(web)
	return c
}

func asItIs(*corev1.TopologySpreadConstraint) {}

func whyOn(c Cluster, node int) string { return string(c.Inventory().Nodes[node].Surges[0].Why) }

// worstSkew tries every place that the scheduler may give each successor, and measures once the old pods have gone.
func worstSkew(counts []int, moving, successors, maxSkew int) int {
	if successors == 0 {
		after := slices.Clone(counts)
		after[0] -= moving
		return slices.Max(after) - slices.Min(after)
	}
	worst := 0
	for zone := range counts {
		if next := slices.Clone(counts); counts[zone]+1-slices.Min(counts) <= maxSkew {
			next[zone]++
			worst = max(worst, worstSkew(next, moving, successors-1, maxSkew))
		}
	}
	return worst
}

var _ = Describe("A surge in a hard spread", func() {
	const broken, noRoom = "is broken once it has gone", "only where no node has room"
	DescribeTable("is refused", func(why string, moving int, counts []int, edit func(*corev1.TopologySpreadConstraint)) {
		Expect(whyOn(spreadOut(moving, counts, edit), 0)).To(lo.Ternary(why == "", BeEmpty(), HaveSuffix(why)))
	},
		Entry("not for a single replica", "", 1, []int{0, 0, 0}, asItIs),
		Entry("not from the fullest zone", "", 1, []int{1, 1, 1}, asItIs),
		Entry("where the zones are even", broken, 1, []int{0, 1, 1}, asItIs),
		Entry("not if they may differ by two", "", 1, []int{0, 1, 1}, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = 2 }),
		Entry("not if it honours taints", "", 1, []int{0, 1, 1}, func(c *corev1.TopologySpreadConstraint) {
			c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
		}),
		Entry("not if it is soft", "", 1, []int{0, 1, 1}, func(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }),
		Entry("not by host name", "", 1, []int{1, 1}, func(c *corev1.TopologySpreadConstraint) { c.TopologyKey = corev1.LabelHostname }),
		Entry("if minDomains shuts the only zone", noRoom, 1, []int{0}, func(c *corev1.TopologySpreadConstraint) { c.MinDomains = new(int32(2)) }),
	)

	DescribeTable("is told from one in a soft spread, which is warned of", func(want string, counts []int, taints corev1.NodeInclusionPolicy) {
		c := spreadOut(1, counts, func(c *corev1.TopologySpreadConstraint) {
			c.WhenUnsatisfiable, c.NodeTaintsPolicy = corev1.ScheduleAnyway, &taints
		})
		Expect(c.Inventory().Nodes[0].Surges[0].SoftSpreadAtRisk()).To(Equal(want))
	},
		Entry("where it has other pods", corev1.LabelTopologyZone, []int{0, 1}, corev1.NodeInclusionPolicyIgnore),
		Entry("not if it honours taints", "", []int{0, 1}, corev1.NodeInclusionPolicyHonor),
		Entry("not for a single replica", "", []int{0, 0}, corev1.NodeInclusionPolicyIgnore),
	)

	It("is refused if the only open zone is full", func() {
		c := spreadOut(1, []int{0, 0}, asItIs)
		Running(Pod(CPU("4")))(c.Machines[2])
		Expect(whyOn(c, 0)).To(HaveSuffix(noRoom))
	})

	It("is void once another pod has landed as if the old one stayed", func() {
		c := spreadOut(1, []int{0, 2}, asItIs)
		old, later := c.Machines[0], c.Machines[2].Pods
		c.Machines[2].Pods = nil
		inv := c.Inventory()
		s := inv.Nodes[0].Surges[0]
		marks.ReleasePod(old.Pods[0], s.Deployment, inv.ReleaseRecord(s, Now.Add(time.Hour)))
		barred(old)
		for i, want := range []inventory.SurgeState{inventory.SurgeServed, inventory.SurgeVoid} {
			c.Machines[2].Pods = later[:i+1]
			later[i].CreationTimestamp.Time = Now.Add(time.Second)
			Expect(c.Inventory().Nodes[0].Surges[0].State).To(Equal(want))
		}
	})

	It("waits for another that it cannot run beside, and starts with no other", func() {
		c := spreadOut(2, []int{0, 2, 1}, asItIs)
		c.Machines[1].Pods, c.Machines[0].Pods = c.Machines[0].Pods[1:], c.Machines[0].Pods[:1]
		c.Machines[1].Pods[0].Spec.NodeName = "n0"
		Expect([]string{whyOn(c, 0), whyOn(c, 1)}).To(HaveEach(BeEmpty()))
		Expect(surge.Apart(pack.Units(c.Inventory().Nodes[:2], order.ByLoad))).To(HaveLen(1))
		barred(c.Machines[0])
		Expect([]string{whyOn(c, 0), whyOn(c, 1)}).To(Equal([]string{"", string(inventory.SpreadBusy)}))
	})

	It("begins only if no choice of the scheduler's leaves the spread worse, and always then for one pod", func() {
		Property(func(t *rapid.T, g Gomega) {
			moving, maxSkew := rapid.IntRange(1, 3).Draw(t, "moving"), rapid.IntRange(1, 3).Draw(t, "maxSkew")
			counts := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 4).Draw(t, "counts")
			why := whyOn(spreadOut(moving, counts, func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = int32(maxSkew) }), 0)
			counts[0] += moving
			safe := worstSkew(counts, moving, moving, maxSkew) <= max(maxSkew, slices.Max(counts)-slices.Min(counts))
			if !safe || moving == 1 {
				g.Expect(why).To(lo.Ternary(safe, BeEmpty(), Not(BeEmpty())))
			}
		})
	})
})

var _ = DescribeTable("A surge with a required affinity is refused", func(refused bool, key string, hosts ...string) {
	s := newScene(onPod(Beside("cache", key)))
	s.Machines = append(s.Machines, NewMachine("pool", "far", Zone(ZoneB)))
	for _, m := range s.Machines {
		Labeled(corev1.LabelHostname, m.Claim.Name)(m)
		if slices.Contains(hosts, m.Claim.Name) {
			Running(Pod(App("cache")))(m)
		}
	}
	Expect(string(s.surge().Why)).To(lo.Ternary(refused, ContainSubstring("affinity to app=cache by "+key), BeEmpty()))
},
	Entry("for a neighbour", true, corev1.LabelHostname, "old"),
	Entry("not if another node has such a pod", false, corev1.LabelHostname, "old", "far"),
	Entry("if a neighbour alone draws it to this zone", true, corev1.LabelTopologyZone, "old", "far"),
	Entry("not if one stays in this zone", false, corev1.LabelTopologyZone, "old", "new"),
)
