package pack_test

import (
	"fmt"
	"slices"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// puzzle states a cluster in plain numbers, so that the brute force shares no code with the packer.
type puzzle struct {
	cap   int
	pools []puzzlePool
	units []puzzleUnit
}

type puzzlePool struct{ budget, minNodes, minCPUs int }

type puzzleUnit struct {
	pool, priority int
	cpus           []int
	blocked        bool
}

func anyPuzzle(t *rapid.T) puzzle {
	number := func(name string, most int) int { return rapid.IntRange(0, most).Draw(t, name) }
	p := puzzle{cap: number("cap", 9)}
	for range 1 + number("pools", 2) {
		p.pools = append(p.pools, puzzlePool{budget: 12 - number("budget", 12), minNodes: number("minNodes", 3), minCPUs: number("minCPUs", 30)})
	}
	for range 1 + number("units", 8) {
		p.units = append(p.units, puzzleUnit{
			pool: number("pool", len(p.pools)-1), priority: number("priority", 4) / 4, blocked: number("blocked", 7) == 7,
			cpus: rapid.SliceOfN(rapid.SampledFrom([]int{4, 4, 8}), 1, 4).Draw(t, "cpus"),
		})
	}
	return p
}

func (p puzzle) cluster() Cluster {
	c := Cluster{Settings: inventory.Settings{Cap: p.cap}}
	for i, pool := range p.pools {
		c.Pools = append(c.Pools, Pool(fmt.Sprint("pool", i), ByRack, Budget(strconv.Itoa(pool.budget)),
			Key(apis.MinNodesAnnotationKey, strconv.Itoa(pool.minNodes)), Key(apis.MinResourcesAnnotationKey, fmt.Sprint("cpu=", pool.minCPUs))))
	}
	for i, u := range p.units {
		for j, cpus := range u.cpus {
			m := NewMachine(fmt.Sprint("pool", u.pool), fmt.Sprint(i, "-", j), CPUs(cpus), Rack(strconv.Itoa(i)), Priority(u.priority))
			if u.blocked && j == 0 {
				DoNotDisrupt(m)
			}
			c.Machines = append(c.Machines, m)
		}
	}
	return c
}

// allows checks a set of units, given as bits.
func (p puzzle) allows(set int) bool {
	total := 0
	for i, pool := range p.pools {
		var going, staying []int
		for j, u := range p.units {
			if u.pool == i && set&(1<<j) == 0 {
				staying = append(staying, u.cpus...)
			} else if u.pool == i {
				if going = append(going, u.cpus...); u.blocked {
					return false
				}
			}
		}
		if len(going) > 0 && (len(going) > pool.budget || len(staying) < pool.minNodes || lo.Sum(staying) < pool.minCPUs) {
			return false
		}
		total += len(going)
	}
	return p.cap == 0 || total <= p.cap
}

// worth is the number of nodes in a set, and then of those in groups.
func (p puzzle) worth(set int) []int {
	worth := []int{0, 0}
	for j, u := range p.units {
		if set&(1<<j) != 0 {
			worth[0] += len(u.cpus)
			worth[1] += lo.Ternary(len(u.cpus) > 1, len(u.cpus), 0)
		}
	}
	return worth
}

var _ = Describe("For any cluster, the packer", func() {
	It("keeps groups whole and every limit, and within each priority takes as much as brute force can", func() {
		Property(func(t *rapid.T, g Gomega) {
			p := anyPuzzle(t)
			picked := lo.CountValuesBy(pickFrom(p.cluster().Inventory()), func(n *inventory.Node) string { return n.Claim.Labels[RackLabel] })
			set := 0
			for j, u := range p.units {
				g.Expect(picked[strconv.Itoa(j)]).To(BeElementOf(0, len(u.cpus)), "part of a group")
				set |= min(1, picked[strconv.Itoa(j)]) << j
			}
			g.Expect(p.allows(set)).To(BeTrue(), "a limit is broken")

			settled := 0
			for _, priority := range []int{1, 0} {
				class := 0
				for j, u := range p.units {
					class |= lo.Ternary(u.priority == priority, 1<<j, 0)
				}
				for other := range 1 << len(p.units) {
					if other&^class == 0 && p.allows(settled|other) && slices.Compare(p.worth(other), p.worth(set&class)) > 0 {
						t.Fatalf("%b is better than %b", other, set&class)
					}
				}
				settled |= set & class
			}
		})
	})

	It("picks the same however the nodes are listed", func() {
		Property(func(t *rapid.T, g Gomega) {
			cluster := anyPuzzle(t).cluster()
			picked := names(pickFrom(cluster.Inventory()))
			cluster.Machines = rapid.Permutation(cluster.Machines).Draw(t, "listing")
			g.Expect(names(pickFrom(cluster.Inventory()))).To(Equal(picked))
		})
	})
})
