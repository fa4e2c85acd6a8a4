package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// onSimulation returns a client that reports each scheduling simulation, which lists DaemonSets once.
func onSimulation(report func()) client.Client {
	return interceptor.NewClient(kube, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if _, ok := list.(*appsv1.DaemonSetList); ok {
				report()
			}
			return c.List(ctx, list, opts...)
		},
	})
}

var eitherSize = Require(corev1.LabelInstanceTypeStable, Small, Large)

// randomMachines gives no two busy nodes the same savings and no two the same time drifted, as stock breaks ties at random.
func randomMachines(random *rand.Rand, pools []string) []*Machine {
	chance := func(percent int) bool { return random.IntN(100) < percent }
	emptyPercent, driftPercent, heaviest := lo.Ternary(chance(25), 30, 0), lo.Ternary(chance(25), 40, 0), 500+random.IntN(3000)
	return lo.Times(3+random.IntN(6), func(i int) *Machine {
		m := NewMachine(pools[random.IntN(len(pools))], fmt.Sprint("n", i), CPUs(lo.Ternary(chance(30), 8, 4)))
		if !chance(emptyPercent) {
			Running(Pod(CPU(fmt.Sprint(heaviest-random.IntN(400), "m")), Annotated(corev1.PodDeletionCost, fmt.Sprint(random.IntN(1<<29)))))(m)
		}
		for _, trait := range []struct {
			percent int
			apply   MachineOption
		}{
			{85, Consolidatable}, {driftPercent, ConditionFor(v1.ConditionTypeDrifted, time.Duration(1+random.IntN(9))*time.Hour+time.Duration(i)*time.Second)},
			{10, Cordoned}, {5, NotReady}, {8, DoNotDisrupt}, {8, Running(Pod(Protected))}, {8, Running(Pod(App("held")))}, {30, Grace(time.Hour)},
		} {
			if chance(trait.percent) {
				trait.apply(m)
			}
		}
		return m
	})
}

func decisionOf(commands []*coredisruption.Command, pools int) string {
	if len(commands) == 0 {
		return "nothing"
	}
	command := commands[0]
	kind := fmt.Sprint(command.Reason(), "/", command.ConsolidationType())
	if command.ConsolidationType() == "single" && pools > 1 {
		return kind // Stock takes turns between pools in random order.
	}
	nodes := lo.Map(command.Candidates, func(c *coredisruption.Candidate, _ int) string {
		return lo.Ternary(command.Reason() == v1.DisruptionReasonEmpty, fmt.Sprint(c.NodePool.Name, c.Price), c.Name())
	})
	slices.Sort(nodes)
	return fmt.Sprint(kind, len(commands), nodes, command.Decision(), command.EstimatedSavings())
}

var _ = DescribeTable("With no key set, dynamic pools decide as stock does, with no more simulations, under",
	func(policy v1.ConsolidationPolicy) {
		random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), uint64(len(policy))))
		var decisions []string
		for round := range 15 {
			pools := []string{"a", "b"}[:1+round%2]
			for _, name := range pools {
				create(Pool(name, Policy(policy), eitherSize, Budget([]string{"1", "2", "50%", "100%", "100%"}[random.IntN(5)])))
			}
			create(PDB("held", "held"))
			join(randomMachines(random, pools)...)

			simulations := 0
			unchanging := client.NewDryRunClient(onSimulation(func() { simulations++ }))
			want := decisionOf(stockOn(unchanging).disrupt(), len(pools))
			stockSimulations, stockWaits := simulations, clock.waits
			simulations, clock.waits = 0, nil
			Expect(decisionOf(extendedOn(unchanging).disrupt(), len(pools))).To(Equal(want), "round %d", round)
			Expect(clock.waits).To(Equal(stockWaits), "round %d", round)
			if len(pools) == 1 {
				Expect(simulations).To(BeNumerically("<=", stockSimulations), "round %d", round)
			}
			decisions, clock.waits = append(decisions, want), nil
			Expect(Wipe(ctx, kube)).To(Succeed())
		}
		AddReportEntry("decisions", decisions, ReportEntryVisibilityFailureOrVerbose)
		Expect(published(apis.EventScaleDownSelected)).To(BeEmpty())
	},
	Entry(nil, longVariant, v1.ConsolidationPolicyWhenEmpty),
	Entry(nil, v1.ConsolidationPolicyWhenEmptyOrUnderutilized),
	Entry(nil, longVariant, v1.ConsolidationPolicyBalanced),
)
