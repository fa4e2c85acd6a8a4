package order_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/decide/order"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// anyMachines draws from few values, so that every rule meets ties.
func anyMachines(t *rapid.T) []*Machine {
	trait := rapid.SampledFrom(traits{
		Busy, Busy, Working, heldByPDB, Cordoned, NotReady, DoNotDisrupt, Running(Pod(Protected)), Running(Pod(Daemon)),
		Priority(100), Priority(-1), Age(time.Minute), Age(time.Second), Zone(ZoneB), Zone(ZoneC),
	})
	machines := make([]*Machine, rapid.IntRange(0, 25).Draw(t, "nodes"))
	for i := range machines {
		options := rapid.SliceOfN(trait, 0, 4).Draw(t, "traits")
		if rapid.IntRange(0, 9).Draw(t, "launch") == 0 {
			options = append(options, Unlaunched)
		}
		machines[i] = NewMachine("pool", fmt.Sprint("n", i), options...)
	}
	return machines
}

var _ = Describe("For any pool, the order", func() {
	It("is total: it places each node once, the same however they are listed", func() {
		Property(func(t *rapid.T, g Gomega) {
			machines := anyMachines(t)
			placed := names(sorted(machines...))
			g.Expect(lo.Uniq(placed)).To(HaveLen(len(machines)))
			g.Expect(names(sorted(rapid.Permutation(machines).Draw(t, "listing")...))).To(Equal(placed))
		})
	})

	It("never puts a protected node before an unprotected one, nor a lower priority before a higher", func() {
		Property(func(t *rapid.T, g Gomega) {
			picks := sorted(anyMachines(t)...)
			for i := 1; i < len(picks); i++ {
				if picks[i-1].Protected() == picks[i].Protected() {
					g.Expect(picks[i-1].Priority).To(BeNumerically(">=", picks[i].Priority))
				} else {
					g.Expect(picks[i].Protected()).To(BeTrue())
				}
			}
		})
	})

	It("holds for the rest once its first nodes have gone, so that an interrupted scale-down ends the same", func() {
		Property(func(t *rapid.T, g Gomega) {
			machines := anyMachines(t)
			placed := names(sorted(machines...))
			gone := rapid.IntRange(0, len(placed)).Draw(t, "gone")
			rest := slices.DeleteFunc(machines, func(m *Machine) bool { return slices.Contains(placed[:gone], m.Claim.Name) })
			g.Expect(names(sorted(rest...))).To(Equal(placed[gone:]))
		})
	})

	It("takes each node from a zone at least as full as that of any equal one", func() {
		Property(func(t *rapid.T, g Gomega) {
			for picks := sorted(anyMachines(t)...); len(picks) > 0; picks = picks[1:] {
				sizes := lo.CountValuesBy(picks, func(p order.Pick) string { return p.Zone })
				delete(sizes, "")
				for _, rival := range picks {
					if rival.Rank == picks[0].Rank {
						g.Expect(sizes[picks[0].Zone]).To(BeNumerically(">=", sizes[rival.Zone]))
					}
				}
			}
		})
	})
})
