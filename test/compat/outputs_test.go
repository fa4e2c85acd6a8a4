package compat

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// One pool is arranged so that every metric has a series, and every optional field of the plugin's JSON a value.
var _ = Describe("The output", forEachCheckout(func(c checkout) {
	Context("on a cluster", Ordered, ContinueOnFailure, func() {
		var (
			idle, waiting, ending, protected, busy, spare machine
			rack                                          []machine
			lastJob                                       *corev1.Pod
		)
		JustAfterEach(showClusterOnFailure)
		BeforeAll(func() {
			startCluster()
			c.startController()
			create(Pool("pool", Replicas(8), ByRack, Key(maxCompletionWait, "1h")))
			m := initialized("pool", 8)
			idle, waiting, ending, protected, busy, spare, rack = m[0], m[1], m[2], m[3], m[4], m[5], m[6:]
			intoRack(rack...)
			kubectl("annotate nodeclaim %s karpenter.sh/deprovisioning-priority=unusable", protected.claim)
			protected.startJob(Protected)
			waiting.startJob(onCompletion)
			lastJob = ending.startJob(onCompletion)
			rack[0].startJob(onCompletion)
			rack[0].startJob()
			busy.startJob(Annotated("karpenter.sh/skip-reschedule", "unusable"))
			outputOf(run(c.scaledown("remove %s %s %s --yes", idle.node, waiting.node, ending.claim)))
			Eventually(waiting.closed).Should(BeTrue())
			Eventually(ending.closed).Should(BeTrue())
		})

		It("has the recorded metrics", func() {
			Eventually(series).WithArguments("karpenter_scaledown_awaiting_completion_nodes").Should(ConsistOf("nodepool=pool,state=closed"))
			// A wait is observed at its end only if a pass has seen it begin, and the two nodes close one after the other.
			Eventually(func() float64 {
				return scrape()["karpenter_scaledown_awaiting_completion_nodes"].GetMetric()[0].GetGauge().GetValue()
			}).Should(BeEquivalentTo(2))
			endJob(lastJob)
			Eventually(metrics).Should(c.keepRecord("metrics.txt"))
			Expect(series("karpenter_scaledown_removals_total")).To(ContainElement("nodepool=pool,reason=scale_down,tier=empty"))
			Expect(series("karpenter_scaledown_blocked_nodes")).To(ContainElement("nodepool=pool,reason=DoNotDisruptPod"))
		})

		It("has the condition on the NodeClaim and the Node, and its annotations", func() {
			blocked := And(HaveField("Type", BeEquivalentTo(disruptionBlocked)), HaveField("Status", BeEquivalentTo("True")), HaveField("Reason", "DoNotDisruptPod"))
			Eventually(protected.condition).Should(blocked)
			Eventually(protected.getNode).Should(And(
				HaveField("Status.Conditions", ContainElement(blocked)),
				HaveField("Annotations", And(
					HaveKeyWithValue("karpenter.sh/scale-down-disabled-reason", "DoNotDisruptPod"),
					HaveKey("karpenter.sh/scale-down-disabled-reason-description"),
					HaveKey("karpenter.sh/scale-down-disabled-reason-timestamp"),
				)),
			))
		})

		It("has the plugin's exit codes", func() {
			for line, code := range map[string]int{
				"why":                            0,
				"why --as=nobody":                1,
				"why --no-such-flag":             2,
				"plan pool":                      2,
				"remove --yes " + protected.node: 3,
				"remove --yes " + rack[0].node:   3,
				"remove " + busy.node:            3,
				"cleanup":                        3,
				"why no-such-node":               4,
				"plan no-such-pool --replicas=1": 4,
				"remove --yes no-such-node":      4,
				"remove --yes --wait --timeout=1ms " + waiting.node: 5,
			} {
				Expect(run(c.scaledown("%s", line))).To(gexec.Exit(code), line)
			}
			interrupted := start(c.scaledown("remove --yes --wait %s", waiting.node))
			Eventually(interrupted.Out.Contents).ShouldNot(BeEmpty())
			Eventually(interrupted.Interrupt()).Should(gexec.Exit(130))
		})

		It("has the recorded fields in the plugin's JSON and YAML", func() {
			Eventually(protected.condition).Should(HaveField("Reason", "DoNotDisruptPod"))
			Eventually(machinesOf).WithArguments("pool").ShouldNot(ContainElement(idle))
			// Without a controller the condition falls behind, which is when "why" gives controllerMessage.
			Expect(local.KillController()).To(Succeed())
			protected.startJob(Protected)
			// Each command warns of settings that it cannot read.
			kubectl("annotate nodepool pool --overwrite karpenter.sh/scaledown-settings=unusable")
			lines := map[string][]string{
				"why":     {"--all"},
				"plan":    {"pool --replicas=0", "pool --replicas=4"},
				"remove":  {fmt.Sprintf("%s %s %s %s %s no-such-node --ignore-not-found --dry-run", rack[0].node, rack[1].node, busy.node, spare.node, waiting.node)},
				"cleanup": {"--dry-run"},
			}
			for _, format := range []string{"json", "yaml"} {
				found := facts{}
				for command, variants := range lines {
					for _, args := range variants {
						output := outputOf(run(c.scaledown("%s %s -o %s", command, args, format)))
						if format == "yaml" {
							output = string(lo.Must(yaml.YAMLToJSON([]byte(output))))
						}
						found = found.Union(fieldsOf(command, output))
					}
				}
				Expect(found).To(c.keepRecord("plugin-json.txt"), format)
			}
		})
	})
}))
