package compat

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// The pools are arranged so that every metric has a series, and every optional field of the plugin's JSON a value.
var _ = Describe("The output", forEachCheckout(func(c checkout) {
	Context("on a cluster", Ordered, ContinueOnFailure, func() {
		var (
			idle, waiting, ending, protected, busy, spare, costly machine
			rack                                                  []machine
			lastJob                                               *corev1.Pod
		)
		JustAfterEach(showClusterOnFailure)
		BeforeAll(func() {
			startCluster()
			c.startController("--avoidable-cost", surgeFlag)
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
			// A Job's pod is refused the surge that it asks for, once its node goes.
			ending.startJob(Surging)
			create(Pool("dynamic"), Pool("frozen", Replicas(1), ZoneByZone, frozen))
			create(Pod(Named("costly"), Protected, inPool("dynamic")))
			costly = initialized("dynamic", 1)[0]
			// Its node is needed by nothing else, so that all of its price could be saved.
			kubectl("annotate pod costly karpenter.sh/skip-reschedule=true")
			initialized("frozen", 1)
			drift("frozen")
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

		It("has the recorded fields in the JSON and YAML of the commands that ask the controller", func() {
			traces := GinkgoT().TempDir()
			lines := map[string][]string{
				"status":  {""},
				"cost":    {"", "--by=reason"},
				"plan":    {"dynamic"},
				"why":     {"--nodepool=frozen", "pod/costly", "-n default"},
				"scale":   {"pool --replicas=1 --dry-run"},
				"replace": {fmt.Sprintf("%s %s %s no-such-node --ignore-not-found --dry-run", costly.node, rack[0].node, spare.node)},
				"trace":   {"--overwrite --dir=" + traces},
			}
			for _, format := range []string{"json", "yaml"} {
				Eventually(func() facts {
					// This field comes and goes with the condition's lag. The next spec holds it.
					return lo.OmitBy(c.fieldsOfAll(lines, format), func(fact string, _ sets.Empty) bool {
						return strings.Contains(fact, ".controllerMessage ")
					})
				}, "60s", "3s").Should(c.keepRecord("plugin-running-json.txt"), format)
			}
		})

		It("has the recorded fields in the plugin's JSON and YAML", func() {
			Eventually(protected.condition).Should(HaveField("Reason", "DoNotDisruptPod"))
			Eventually(machinesOf).WithArguments("pool").ShouldNot(ContainElement(idle))
			// Without a controller the condition falls behind, which is when "why" gives controllerMessage.
			Expect(local.KillController()).To(Succeed())
			protected.startJob(Protected)
			// Each command warns of settings that it cannot read. The release has them on the pools, and today on a Lease.
			kubectl("annotate nodepools --all --overwrite karpenter.sh/scaledown-settings=unusable")
			create(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
				Namespace: metav1.NamespaceSystem, Name: "unusable", Labels: map[string]string{"karpenter-scaledown.github.io/controller": "extension"},
			}})
			lines := map[string][]string{
				"why":     {"--all"},
				"plan":    {"pool --replicas=0", "pool --replicas=4"},
				"remove":  {fmt.Sprintf("%s %s %s %s %s no-such-node --ignore-not-found --dry-run", rack[0].node, rack[1].node, busy.node, spare.node, waiting.node)},
				"cleanup": {"--dry-run"},
			}
			for _, format := range []string{"json", "yaml"} {
				Expect(c.fieldsOfAll(lines, format)).To(c.keepRecord("plugin-json.txt"), format)
			}
		})
	})
}))

// fieldsOfAll runs each command with each of its arguments.
func (c checkout) fieldsOfAll(lines map[string][]string, format string) facts {
	GinkgoHelper()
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
	return found
}

// frozen adds a budget of 0 whose window began at the last full hour.
func frozen(pool *v1.NodePool) {
	window := v1.Budget{Nodes: "0", Schedule: new(fmt.Sprintf("0 %d * * *", time.Now().UTC().Hour())), Duration: &metav1.Duration{Duration: 3 * time.Hour}}
	pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, window)
}
