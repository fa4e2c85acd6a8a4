package decide_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Beside stock", func() {
	machine := func(name string, options ...MachineOption) *Machine { return NewMachine("pool", name, options...) }
	job, grace := func(options ...PodOption) MachineOption {
		return Running(Pod(append(options, OnCompletion, Stamped)...))
	}, Grace(time.Hour)

	DescribeTable("a floor counts the node that stays anyway for", func(pin ...MachineOption) {
		w := besideStock(Pool("pool", Key(apis.MinNodesAnnotationKey, "3")),
			machine("a", Busy, Held), machine("b", Busy, Held), machine("c", Busy, Held), machine("pinned", pin...))
		w.PDBs = append(w.PDBs, PDB("closed", "guarded"))
		w.settleHolds(func() {})
		Expect(namesOfNodes(w.decide().Keepers())).To(ConsistOf("a", "b", "pinned"))
	},
		Entry("a protected pod", Running(Pod(Protected))),
		Entry("a job", job()),
		Entry("a PodDisruptionBudget", Running(Pod(App("guarded")))),
		Entry("a pod that selects no other node", Running(Pod(Selecting("disk", "ssd"))),
			MachineOption(func(m *Machine) { m.Node.Labels["disk"] = "ssd" })),
	)

	It("a pool is warned that its floor may not outlast a rollout, once a node has drifted", func() {
		notes := func(options ...MachineOption) []explain.Note {
			inv := besideStock(Pool("pool", Key(apis.MinNodesAnnotationKey, "1")), machine("a", options...)).Inventory()
			return explain.PoolNotes(inv, inv.Pools["pool"])
		}
		Expect(notes()).To(BeEmpty())
		Expect(notes(Drifted)).To(ConsistOf(HaveField("Message", ContainSubstring("can fall below its floor"))))
	})

	It("a fence reopens no closed node, and closes no other", func() {
		pool := Pool("pool", Replicas(2), NodeLimit(0))
		pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, v1.Budget{Nodes: marks.FenceBudget})
		d := besideStock(pool, machine("a", Drifted, job(), ClosedFor(time.Hour, 2*time.Hour)), machine("b", Drifted, job())).decide()
		Expect(d.Taints).To(Equal(steering.Unwanted{d.Inventory.Nodes[0]: steering.Drifted}))
	})

	never := Key(apis.MaxCompletionWaitAnnotationKey, "Never")
	DescribeTable("a job that a stamp cannot keep is warned", func(pool *v1.NodePool, m *Machine, warning string) {
		message := besideStock(pool, m).reports()["a"].Message()
		if warning == "" {
			Expect(message).To(And(ContainSubstring("waits for the completion"), Not(ContainSubstring("Karpenter"))))
		} else {
			Expect(message).To(ContainSubstring(warning))
		}
	},
		Entry("if it tolerates the drain's taint", Pool("pool"), machine("a", job(ToleratingEverything)),
			"In a drain, Karpenter does not wait for pods that tolerate karpenter.sh/disrupted: default/a-0"),
		Entry("but not otherwise", Pool("pool", never), machine("a", grace, Held, job()), ""),
		Entry("in a static pool with a grace period", Pool("pool", Replicas(1), never), machine("a", grace, Held, job()),
			"If replicas is lowered, Karpenter may drain the node at once, and kills its jobs after its terminationGracePeriod, 1h0m0s"),
		Entry("but not without one", Pool("pool", Replicas(1), never), machine("a", job()), ""),
	)

	DescribeTable("a timed do-not-disrupt", func(blocks bool, images ...string) {
		w := besideStock(Pool("pool"), machine("a", Running(Pod(Annotated(v1.DoNotDisruptAnnotationKey, "1h")))))
		objects := w.Objects()
		objects.Pods["system"] = lo.Map(images, func(image string, _ int) *corev1.Pod {
			pod := Pod()
			pod.Labels["app.kubernetes.io/name"] = "karpenter"
			pod.Spec.Containers = []corev1.Container{{Name: "controller", Image: image}}
			return pod
		})
		inv := inventory.Build(CoreContext(), objects, w.Settings, Now)
		report := explain.Reports(decide.Decide(inv, decide.Observed{}))[0]
		Expect(lo.Contains(report.BlockerReasons(), apis.ReasonDoNotDisruptPod)).To(Equal(blocks))
		Expect(explain.NodeNotes(inv, inv.Nodes[0])).
			To(lo.Ternary(blocks, BeEmpty(), ConsistOf(HaveField("Message", ContainSubstring("before v1.12")))))
	},
		Entry("is no blocker before v1.12", false, "example.com:5000/karpenter/controller:1.11.2@sha256:0a"),
		Entry("is one from then on", true, "controller:v1.12.0"),
		Entry("is one during the upgrade", true, "controller:1.11.2", "controller:1.12.0"),
		Entry("is one where the version cannot be read", true, "example.com:1.2/controller"),
		Entry("is one where Karpenter cannot be seen", true),
	)

	It("no blocker comes from a surge, a rollout or the cap, and none hides that its way out needs the extension", func() {
		Property(func(t *rapid.T, g Gomega) {
			w := randomWorld(t)
			w.Settings = besideStock(Pool("pool")).Settings
			for _, report := range explain.Reports(decide.Decide(w.Inventory(), decide.Observed{})) {
				for _, b := range report.Blockers {
					g.Expect(string(b.WayOut)).NotTo(MatchRegexp(`surge|rollout|max-scale-down-parallelism`))
					g.Expect(string(b.WayOut)).
						To(Or(Not(MatchRegexp(`skip-reschedule|scaledown remove`)), ContainSubstring("the extension")))
				}
			}
		})
	})
})
