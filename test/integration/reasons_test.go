package integration

import (
	"context"
	"errors"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	ourstatus "github.com/karpenter-scaledown/scaledown/internal/controllers/status"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	. "github.com/karpenter-scaledown/scaledown/internal/fixture"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// explain runs the status controller once.
func (r rig) explain() {
	GinkgoHelper()
	Expect(part[*ourstatus.Controller](r).Reconcile(ctx)).Error().NotTo(HaveOccurred())
}

func conditionOf(m *Machine) *status.Condition {
	GinkgoHelper()
	return inventory.Condition(fresh(m.Claim), apis.ConditionTypeDisruptionBlocked)
}

func remove(objects ...client.Object) {
	GinkgoHelper()
	for _, object := range objects {
		if len(object.GetFinalizers()) > 0 {
			patch(object, `{"metadata":{"finalizers":null}}`)
		}
		Expect(client.IgnoreNotFound(kube.Delete(ctx, object, client.GracePeriodSeconds(0)))).To(Succeed())
	}
}

func change(pool *v1.NodePool, options ...PoolOption) {
	GinkgoHelper()
	stored := fresh(pool)
	for _, option := range options {
		option(stored)
	}
	Expect(kube.Update(ctx, stored)).To(Succeed())
}

// stage is a cluster with a node "a" that something keeps.
type stage struct {
	pool  *v1.NodePool
	a, b  *Machine
	rig   rig
	fault error
}

// provocation sets a stage, and says how to clear it.
type provocation struct {
	reason  apis.Reason
	message string
	pool    []PoolOption
	a, b    traits
	cap     int
	// simulate runs core's loop before each look.
	simulate      bool
	before, after func(*stage)
	clear         func(*stage)
	// then is the reason once it is cleared, if not Eligible.
	then apis.Reason
}

func editing(options ...PoolOption) func(*stage) {
	return func(s *stage) { change(s.pool, options...) }
}

func finishing(s *stage) { finish(s.a.Pods[0]) }

func removingB(s *stage) { remove(s.b.Claim, s.b.Node) }

var (
	whenEmpty = Policy(v1.ConsolidationPolicyWhenEmpty)
	idle      = traits{Consolidatable}
	held      = traits{Consolidatable, Running(Pod(App("held"), SkipReschedule))}
	inRack    = traits{Consolidatable, Rack("x")}
)

var provocations = []provocation{
	{
		reason: apis.ReasonNotAutoscaled, message: "No NodePool manages the node.", a: idle,
		after: func(s *stage) { remove(s.pool) }, clear: func(*stage) { create(Pool("pool")) },
	},
	{
		reason: apis.ReasonInvalidConfiguration, pool: []PoolOption{Key(apis.MinNodesAnnotationKey, "two")}, a: idle,
		message: `On NodePool pool, karpenter.sh/min-nodes is "two", but must be a whole number that is not negative, such as "3"; ` +
			"the pool gives up no node by emptiness or consolidation.",
		clear: editing(Key(apis.MinNodesAnnotationKey, "0")),
	},
	{
		reason: apis.ReasonUnexpectedError, message: "The simulation of the node's removal failed.", a: traits{Consolidatable, Busy}, b: traits{Busy}, simulate: true,
		before: func(s *stage) { s.fault = errors.New("broken") }, clear: func(s *stage) { s.fault = nil }, then: apis.ReasonDisrupting,
	},
	{
		reason: apis.ReasonScaleDownDisabledAnnotation, message: "The Node has the annotation karpenter.sh/do-not-disrupt.", a: traits{Consolidatable, DoNotDisrupt},
		clear: func(s *stage) { unannotate(s.a.Node, v1.DoNotDisruptAnnotationKey) },
	},
	{
		reason: apis.ReasonDoNotDisruptPod, message: "karpenter.sh/do-not-disrupt protects default/a-0 until 2030-01-01T12:09:00Z.",
		a:     traits{Consolidatable, Running(Pod(Daemon, Annotated(v1.DoNotDisruptAnnotationKey, "10m")))},
		clear: func(*stage) { clock.Step(9 * time.Minute) },
	},
	{
		reason: apis.ReasonMultiplePodDisruptionBudgets, a: held,
		message: "More than one PodDisruptionBudget selects default/a-0, which makes eviction impossible: default/one, default/two.",
		before:  func(*stage) { create(PDB("two", "held"), PDB("one", "held")) },
		clear:   func(*stage) { remove(PDB("two", "held")) }, then: apis.ReasonPodDisruptionBudget,
	},
	{
		reason: apis.ReasonPodDisruptionBudget, message: "PodDisruptionBudget default/held allows no disruption of default/a-0.", a: held,
		before: func(*stage) { create(PDB("held", "held")) }, clear: func(*stage) { remove(PDB("held", "held")) },
	},
	{
		reason: apis.ReasonAwaitingCompletion, message: "The node is closed, and waits for the completion of default/a-0 until 2030-01-01T13:00:00Z.",
		a: traits{Working, Drifted, Grace(2 * time.Hour), Tainted(inventory.Closed, time.Hour)}, clear: finishing,
	},
	{
		reason: apis.ReasonGroupTooLarge, message: "Group example.com/rack=x has 2 nodes; raise the Empty budget of NodePool pool, 1, to at least that.",
		pool: []PoolOption{ByRack, Budget("1")}, a: inRack, b: inRack, clear: editing(Budget("2")),
	},
	{
		reason: apis.ReasonAtomicScaleDownFailed, message: "Group example.com/rack=x goes only as a whole, and something keeps b.",
		pool: []PoolOption{ByRack}, a: inRack, b: traits{Consolidatable, Rack("x"), DoNotDisrupt},
		clear: func(s *stage) { unannotate(s.b.Node, v1.DoNotDisruptAnnotationKey) },
	},
	{
		reason: apis.ReasonNotInitialized, message: "The node is not initialized.", b: idle,
		a:     traits{Consolidatable, func(m *Machine) { delete(m.Node.Labels, v1.NodeInitializedLabelKey) }},
		clear: func(s *stage) { patch(s.a.Node, `{"metadata":{"labels":{%q:"true"}}}`, v1.NodeInitializedLabelKey) },
	},
	{
		reason: apis.ReasonNotUnreadyLongEnough, pool: []PoolOption{Replicas(1)},
		message: "The node's condition Ready is unhealthy, which repair tolerates until 2030-01-01T12:10:00Z. NodePool pool needs the node for its replicas, 1.",
		a:       traits{NotReady, func(m *Machine) { m.Node.Status.Conditions[0].LastTransitionTime.Time = Now }},
		before:  func(*stage) { coreoptions.FromContext(ctx).FeatureGates.NodeRepair = true },
		clear:   func(*stage) { clock.Step(10 * time.Minute) }, simulate: true, then: apis.ReasonDisrupting,
	},
	{
		reason: apis.ReasonNodeLimitReached, message: "limits.nodes of NodePool pool, 1, leaves no room for 1 replacement.",
		pool: []PoolOption{Replicas(1), NodeLimit(1)}, a: traits{Drifted}, clear: editing(NodeLimit(2)),
	},
	{
		reason: apis.ReasonScaleDownInProgress, message: "Drift is paused while NodePool pool is above its replicas, 1.",
		pool: []PoolOption{Replicas(1)}, a: traits{Drifted, Busy}, b: traits{Working}, clear: editing(Replicas(2)),
	},
	{
		reason: apis.ReasonNodeGroupMinSizeReached, message: "NodePool pool needs the node for its replicas, 1.",
		pool: []PoolOption{Replicas(1), Budget("0")}, clear: editing(Replicas(0)),
	},
	{
		reason: apis.ReasonNodeGroupMinSizeReached, message: "NodePool pool needs the node for its min-nodes, 1.",
		pool: []PoolOption{Key(apis.MinNodesAnnotationKey, "1")}, a: idle, clear: editing(Key(apis.MinNodesAnnotationKey, "0")),
	},
	{
		reason: apis.ReasonMinimalResourceLimitExceeded, message: "NodePool pool needs the node for its min-resources, cpu=5.",
		pool: []PoolOption{Key(apis.MinResourcesAnnotationKey, "memory=1Gi,cpu=5")}, a: idle, b: idle, clear: editing(Key(apis.MinResourcesAnnotationKey, "cpu=4")),
	},
	{
		reason: apis.ReasonConsolidationDisabled, message: "NodePool pool has consolidateAfter: Never.",
		pool: []PoolOption{ConsolidateAfter("Never"), Budget("0")}, a: idle, clear: editing(ConsolidateAfter("0s"), Budget("1")),
	},
	{
		reason: apis.ReasonNotEmpty, message: "NodePool pool gives up only empty nodes, and this one runs default/a-0.",
		pool: []PoolOption{whenEmpty}, a: traits{Consolidatable, Busy}, clear: finishing,
	},
	{
		reason: apis.ReasonCapacityBuffer, message: "The node holds room for a CapacityBuffer.", a: idle,
		after: func(*stage) { coreState.UpdateBufferPodCounts(map[string]int{"kwok://a": 1}) },
		clear: func(*stage) { coreState.UpdateBufferPodCounts(nil) },
	},
	{
		reason: apis.ReasonNotUnneededLongEnough, message: "consolidateAfter, 40s, has not passed since a pod last came or went.",
		pool: []PoolOption{ConsolidateAfter("40s")},
		// A drifted node is not kept by consolidateAfter.
		clear: func(s *stage) {
			claim := fresh(s.a.Claim)
			claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted)
			Expect(kube.Status().Update(ctx, claim)).To(Succeed())
		},
	},
	{
		reason: apis.ReasonNominated, message: "A pending pod is headed for the node.", a: idle,
		after: func(*stage) { coreState.NominateNodeForPod(ctx, "kwok://a") }, clear: func(*stage) {},
	},
	{
		reason: apis.ReasonBudgetExhausted, message: "The Empty budget of NodePool pool, 1, is used by NotReady b.",
		pool: []PoolOption{Budget("1")}, a: idle, b: traits{NotReady}, clear: removingB,
	},
	{
		reason: apis.ReasonBudgetExhausted, message: "The Drifted budget of NodePool pool allows no disruption now.",
		pool: []PoolOption{Budget("0")}, a: traits{Drifted}, clear: editing(Budget("1")),
	},
	{
		reason: apis.ReasonParallelismLimitReached, message: "--max-scale-down-parallelism, 1, is used by b.", cap: 1, a: idle, b: idle,
		after: func(s *stage) { Expect(kube.Delete(ctx, s.b.Claim)).To(Succeed()) }, clear: removingB,
	},
	{
		reason: apis.ReasonNoPlaceToMovePods, message: "There is no other place for default/a-0.", simulate: true,
		a: traits{Consolidatable, CPUs(8), using("7")}, clear: finishing, then: apis.ReasonDisrupting,
	},
	{
		reason: apis.ReasonNoPlaceToMovePods, message: "There is no other place for 7 pods.", simulate: true, pool: []PoolOption{NodeLimit(0)},
		a: append(lo.Times(7, func(int) MachineOption { return Busy }), Drifted), clear: editing(NodeLimit(5)), then: apis.ReasonDisrupting,
	},
	{
		reason: apis.ReasonNoCheaperReplacement, message: "The pods do not all fit on other nodes, and no cheaper node would hold them.", simulate: true,
		a: traits{Consolidatable, Busy}, clear: editing(Require(corev1.LabelInstanceTypeStable, "c-1x-amd64-linux")), then: apis.ReasonDisrupting,
	},
	{
		reason: apis.ReasonNoCheaperReplacement, message: "The pods would need 2 new nodes, and consolidation launches only one.", simulate: true,
		a: traits{Consolidatable, CPUs(8), using("3"), using("3")}, clear: finishing, then: apis.ReasonDisrupting,
	},
	{
		reason: apis.ReasonSavingsBelowThreshold, message: "Under the Balanced policy, the saving is not worth the disruption.", simulate: true,
		pool: []PoolOption{Policy(v1.ConsolidationPolicyBalanced)}, b: traits{CPUs(16)},
		a:     traits{Consolidatable, Running(Pod(Annotated(v1.DisruptionCostAnnotationKey, "2000000000")))},
		clear: editing(Policy(v1.ConsolidationPolicyWhenEmptyOrUnderutilized)), then: apis.ReasonDisrupting,
	},
}

func (p provocation) set() *stage {
	s := &stage{pool: Pool("pool", p.pool...), a: NewMachine("pool", "a", p.a...)}
	create(s.pool)
	join(s.a)
	if p.b != nil {
		s.b = NewMachine("pool", "b", p.b...)
		join(s.b)
	}
	if p.before != nil {
		p.before(s)
	}
	s.rig = extendedOn(interceptor.NewClient(kube, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if _, simulating := list.(*appsv1.DaemonSetList); simulating && s.fault != nil {
				return s.fault
			}
			return c.List(ctx, list, opts...)
		},
	}), cappedAt(p.cap))
	if p.after != nil {
		p.after(s)
	}
	return s
}

var _ = Describe("The condition", func() {
	for _, p := range provocations {
		It("says "+string(p.reason)+" until that is cleared: "+p.message, func() {
			s := p.set()
			look := func() *status.Condition {
				if p.simulate {
					coreState.MarkUnconsolidated()
					s.rig.synced().disrupt()
				}
				s.rig.explain()
				return conditionOf(s.a)
			}
			Expect(look()).To(And(HaveField("Status", BeEquivalentTo("True")), HaveField("Reason", string(p.reason)), HaveField("Message", p.message)))
			p.clear(s)
			clock.Step(30 * time.Second)
			Expect(look()).To(HaveField("Reason", BeEquivalentTo(lo.CoalesceOrEmpty(p.then, apis.ReasonEligible))))
		})
	}

	It("has a provocation above for every reason", func() {
		Expect(lo.Uniq(lo.Map(provocations, func(p provocation, _ int) apis.Reason { return p.reason }))).
			To(Equal(explain.Reasons))
	})
})
