package e2e

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// longRollout leaves a spec to "make conformance-rollouts".
var longRollout = Label("long", "rollouts")

// loopTime is how long it takes to see that nothing starts. Core's disruption loop rests for 10 seconds between passes.
const loopTime = 15 * time.Second

type poolKind int

const (
	staticKind poolKind = iota
	dynamicKind
)

var inBothKinds = []TableEntry{Entry("in a static pool", staticKind), Entry("in a dynamic pool", dynamicKind)}

var byZone = Key(apis.RolloutDomainLabelAnnotationKey, corev1.LabelTopologyZone)

func pausing(pause time.Duration) PoolOption {
	return Key(apis.RolloutPauseAnnotationKey, pause.String())
}

// createdBefore sets replace-after to a time.
func createdBefore(at time.Time) PoolOption {
	return Key(apis.ReplaceAfterAnnotationKey, at.UTC().Format(time.RFC3339))
}

// poolIn creates a pool named pool, and returns one node for each of the zones, in their order. The pool does not
// consolidate, and a budget of 0 keeps its nodes until the spec edits it.
func poolIn(kind poolKind, zones []string, options ...PoolOption) []machine {
	GinkgoHelper()
	// The limit keeps a static pool from launching nodes in zones of its own choice.
	pool := Pool("pool", append(options, Require(corev1.LabelTopologyZone, lo.Uniq(zones)...), Budget("0"), NodeLimit(0))...)
	lo.Ternary(kind == staticKind, Replicas(len(zones)), ConsolidateAfter("Never"))(pool)
	create(pool)
	names := lo.Map(zones, func(zone string, _ int) string {
		claim := scheduling.NewNodeClaimTemplate(pool).ToNodeClaim()
		claim.Spec.Requirements = Pool("", Require(corev1.LabelTopologyZone, zone)).Spec.Template.Spec.Requirements
		create(claim)
		return claim.Name
	})
	byClaim := lo.KeyBy(settled("pool", len(zones)), func(m machine) string { return m.claim })
	edit("pool", func(pool *v1.NodePool) { pool.Spec.Limits = nil })
	return lo.Map(names, func(name string, _ int) machine { return byClaim[name] })
}

// poolOf is poolIn for one zone.
func poolOf(kind poolKind, size int, options ...PoolOption) []machine {
	GinkgoHelper()
	return poolIn(kind, slices.Repeat([]string{ZoneA}, size), options...)
}

// runApp starts a Deployment and waits for its pods.
func runApp(name string, replicas int, options ...PodOption) {
	GinkgoHelper()
	create(deployment(name, replicas, options...))
	expectRunning(name, replicas)
}

func expectRunning(app string, replicas int) {
	GinkgoHelper()
	Eventually(podsOf(app)).Should(And(HaveLen(replicas), HaveEach(beRunning)))
}

// occupy gives each node a pod of the app web that fits on no other, so that a dynamic pool needs a replacement for each.
func occupy(nodes []machine) {
	GinkgoHelper()
	runApp("web", len(nodes), CPU("3"))
}

// conditionOf returns a function that reads a condition of the NodeClaim as "Reason: message", or "" unless it is true.
func conditionOf(m machine, conditionType string) func() string {
	return func() string {
		claim, _ := lo.Find(claims(), func(claim v1.NodeClaim) bool { return claim.Name == m.claim })
		if condition := inventory.Condition(&claim, conditionType); condition.IsTrue() {
			return condition.Reason + ": " + condition.Message
		}
		return ""
	}
}

// expectBlocked waits until the machine's DisruptionBlocked condition has the reason, and the phrases in its message.
func expectBlocked(m machine, reason apis.Reason, phrases ...string) {
	GinkgoHelper()
	matchers := lo.Map(phrases, func(phrase string, _ int) types.GomegaMatcher { return ContainSubstring(phrase) })
	Eventually(conditionOf(m, apis.ConditionTypeDisruptionBlocked), "90s").Should(And(HavePrefix("%s: ", reason), And(matchers...)))
}

// loseLaunch deletes the first NodeClaim launched after so many others, as core does when the cloud has no capacity.
func loseLaunch(after int) {
	GinkgoHelper()
	Eventually(history.Launched).WithPolling(100 * time.Millisecond).ShouldNot(HaveLen(after))
	kubectl("delete nodeclaim --wait=false %s", history.Launched()[after])
}

// crash kills the controller and starts another. No node may be booting: KWOK's provider would forget to create it.
func crash(flags ...string) {
	GinkgoHelper()
	restartKarpenter(func() {}, flags...)
}
