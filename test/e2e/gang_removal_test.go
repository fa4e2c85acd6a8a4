package e2e

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// withWorkloads leaves a spec to "make conformance-workloads".
var withWorkloads = Label("long", "workloads")

// No two such pods fit on one node.
var nodeSized = CPU("2500m")

// A clearance is a way to make Karpenter want every node of a pool gone.
type clearance struct {
	build   func(size int, options ...PoolOption) []machine
	trigger []PoolOption
}

var (
	byConsolidation = clearance{
		build:   func(size int, options ...PoolOption) []machine { return dynamicPool("pool", size, options...) },
		trigger: []PoolOption{Budget("100%")},
	}
	byDrift = clearance{
		build: func(size int, options ...PoolOption) []machine {
			return dynamicPool("pool", size, append(options, ConsolidateAfter("Never"))...)
		},
		trigger: []PoolOption{Budget("100%"), NewTemplate},
	}
	byScaleDown = clearance{build: staticPool, trigger: []PoolOption{Replicas(0)}}
)

// begin returns once the control has gone. It differs from a gang's node only by its pod, so Karpenter has had its
// chance by then. Every pod would have room elsewhere.
func (c clearance) begin(control machine) {
	GinkgoHelper()
	dynamicPool("anchor", 1, ConsolidateAfter("Never"), Require(corev1.LabelInstanceTypeStable, "c-32x-amd64-linux"))
	edit("pool", c.trigger...)
	expectGone(control)
}

func hostsOf(nodes []machine, pods ...corev1.Pod) []machine {
	return lo.Filter(nodes, func(m machine, _ int) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == m.node })
	})
}

var _ = Describe("Gangs", withWorkloads, func() {
	BeforeEach(func() { startKarpenter() })

	DescribeTableSubtree("that span nodes run to completion, and each node goes after its pod, under", func(way clearance) {
		DescribeTable("with", func(poolKey string, kinds ...gangKind) {
			pool, pod := []PoolOption{Key(apis.JobsRunToCompletionAnnotationKey, poolKey)}, []PodOption{nodeSized}
			if poolKey == "" {
				pool, pod = nil, append(pod, OnCompletion)
			}
			gangs := lo.Map(kinds, func(kind gangKind, i int) gang { return kind(fmt.Sprint("gang", i), pod...) })
			startControllersOf(100, gangs...)
			nodes := way.build(1+2*len(gangs), pool...)
			control := nodes[0]
			place(control, nodeSized)
			started := lo.Map(gangs, func(g gang, _ int) []corev1.Pod { return g.start(2) })
			Expect(hostsOf(nodes, lo.Flatten(started)...)).To(Equal(nodes[1:]))

			way.begin(control)
			Consistently(history.Removed).Should(ConsistOf(control.claim))

			By("ending one pod of each gang that can end")
			freed := []machine{control}
			for i, g := range gangs {
				Expect(g.running()).To(beThePods(started[i]...))
				if !g.serves() {
					letSucceed(started[i][1])
					freed, started[i] = append(freed, hostsOf(nodes, started[i][1])...), started[i][:1]
				}
			}
			expectGone(freed...)
			Consistently(history.Removed).Should(ConsistOf(claimsOf(freed...)))

			for i, g := range gangs {
				Expect(g.running()).To(beThePods(started[i]...))
				g.finish()
			}
			expectGone(nodes...)
		},
			Entry("the pod's key", "", queuedJob, podGroup, jobSet, leaderWorkerSet),
			Entry("the pool's key for Jobs", "true", queuedJob, jobSet, queuedJobSet),
			Entry("the pool's key for any owner", "any-owner", podGroup),
		)
	},
		Entry("consolidation", byConsolidation),
		Entry("drift", byDrift),
		Entry("a static scale-down", byScaleDown),
	)

	DescribeTable("keep a group whole until their last pod has ended, and it then goes whole:", func(kind gangKind, way clearance) {
		g := kind("gang", nodeSized, OnCompletion)
		startControllersOf(100, g)
		nodes := way.build(4, ByRack)
		// One member stays idle.
		control, rack := nodes[0], nodes[1:]
		intoRack(rack...)
		place(control, nodeSized)
		started := g.start(2)

		way.begin(control)
		if !g.serves() {
			letSucceed(started[1])
			started = started[:1]
		}
		Eventually(g.running).Should(beThePods(started...))
		// A member that was free to go would do so within core's 10 seconds between passes and 15 of validation.
		Consistently(history.Removed, "30s").Should(ConsistOf(control.claim))
		Expect(g.running()).To(beThePods(started...))

		g.finish()
		expectGone(rack...)
		Expect(recordOf(rack[0], v1alpha1.PhaseRemoved).Spec.Nodes).To(HaveLen(len(rack)))
	},
		Entry("a JobSet in a static scale-down", jobSet, byScaleDown),
		Entry("a Job of Kueue's under drift", queuedJob, byDrift),
		Entry("a Job that Kueue has placed, under drift", placedJob, byDrift),
		Entry("a LeaderWorkerSet under consolidation", leaderWorkerSet, byConsolidation),
	)
})
