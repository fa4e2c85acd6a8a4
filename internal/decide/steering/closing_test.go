package steering_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/steering"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func node(name string, options ...MachineOption) *Machine {
	return NewMachine("pool", name, options...)
}

func pool(options ...PoolOption) *v1.NodePool { return Pool("pool", options...) }

func namesIn(unwanted steering.Unwanted) []string {
	return lo.MapToSlice(unwanted, func(n *inventory.Node, _ steering.Cause) string { return n.Name() })
}

func shuttingDown(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(Now.Add(time.Minute))) }

var _ = DescribeTable("Closing takes",
	func(want []string, nodePool *v1.NodePool, machines ...*Machine) {
		Expect(namesIn(decide.Decide(ClusterOf(nodePool, machines...).Inventory(), decide.Observed{}).Taints)).To(ConsistOf(want))
	},
	Entry("a static pool's choice if it must wait", []string{"job"}, pool(Replicas(1)),
		node("idle"), node("job", Working), node("busy", Busy)),
	Entry("nothing where an empty node can go instead", nil, pool(Replicas(1)),
		node("idle"), node("job", Working, Tainted(inventory.Closed, 0))),
	Entry("nothing once replicas have risen again", nil, pool(Replicas(1)),
		node("job", Working, Tainted(inventory.Closed, 0))),
	Entry("a static pool's choice until it goes, though its job has ended", []string{"done"}, pool(Replicas(1)),
		node("done", Tainted(inventory.Closed, time.Hour)), node("idle")),
	Entry("a static pool's choice still, while its deleted job shuts down", []string{"closed"}, pool(Replicas(1)),
		node("closed", Tainted(inventory.Closed, 0), Running(Pod(OnCompletion, shuttingDown))), node("job", Working)),
	Entry("a static pool's choice still, when another has drifted since", []string{"closed"}, pool(Replicas(1)),
		node("closed", Working, Tainted(inventory.Closed, 0)), node("drifted", Working, Drifted)),
	Entry("no node that an earlier pool of the same name was asked to remove", nil, pool(Replicas(1), func(p *v1.NodePool) { p.Generation = 9 }),
		node("orphan", Working, OnClaim(marks.RemoveRequestedAnnotationKey, `{"replicas":1,"generation":7,"pool":"earlier"}`))),
	Entry("no drifted node while the pool is above its replicas", []string{"chosen"}, pool(Replicas(1)),
		node("chosen", Working, Priority(1)), node("drifted", Working, Drifted)),

	Entry("drifted job nodes within the budget, by priority and then the longest drifted", []string{"old", "urgent"}, pool(Budget("2")),
		node("new", Working, ConditionFor(v1.ConditionTypeDrifted, time.Minute)), node("old", Working, Drifted),
		node("urgent", Working, ConditionFor(v1.ConditionTypeDrifted, time.Second), Priority(1)), node("idle", Drifted)),
	Entry("no other node in the place of a closed one", []string{"closed"}, pool(Budget("1")),
		node("closed", Working, Drifted, Tainted(inventory.Closed, 0)), node("urgent", Working, Drifted, Priority(1))),
	Entry("none while other disruption uses the budget", nil, pool(Budget("1")),
		node("leaving", Deleting), node("job", Working, Drifted)),
	Entry("a closed node still, when other disruption has begun since", []string{"closed"}, pool(Budget("1")),
		node("leaving", Deleting), node("closed", Working, Drifted, Tainted(inventory.Closed, 0))),
	Entry("none under a budget of 0", nil, pool(Budget("0")),
		node("closed", Working, Drifted, Tainted(inventory.Closed, 0))),
	Entry("none that is no longer drifted", nil, pool(),
		node("closed", Working, Tainted(inventory.Closed, 0))),
	Entry("a drifted node for a while after its jobs, but not for ever", []string{"recent"}, pool(),
		node("recent", Drifted, Tainted(inventory.Closed, time.Minute)), node("stuck", Drifted, Tainted(inventory.Closed, time.Hour))),
	Entry("only the protected nodes that drift could take after the wait", []string{"both", "bounded"}, pool(),
		node("both", Drifted, Running(Pod(OnCompletion, Protected))), node("disabled", Drifted, Working, DoNotDisrupt),
		node("held", Drifted, Working, Running(Pod(Protected))), node("bounded", Drifted, Working, Running(Pod(Protected)), Grace(time.Hour))),

	Entry("a static pool's group whole, idle members too", []string{"job", "idle"}, pool(Replicas(0), ByRack),
		node("job", Rack("a"), Working), node("idle", Rack("a")), node("single")),
	Entry("a drifted group whole, which counts whole against the budget", []string{"job", "idle"}, pool(Budget("2"), ByRack),
		node("job", Rack("a"), Working), node("idle", Rack("a"), Drifted), node("single", Working, Drifted)),
	Entry("a closed group still, but not the node that was launched for the jobs that it turned away", []string{"old"}, pool(ByRack),
		node("old", Rack("a"), Working, Drifted, Tainted(inventory.Closed, time.Minute)), node("new", Rack("a"), Working, Age(time.Second))),
	Entry("two closed groups still, but not the node that was launched after the second", []string{"first", "second"}, pool(ByRack),
		node("first", Rack("a"), Working, Drifted, Tainted(inventory.Closed, 10*time.Minute)),
		node("second", Rack("a"), Working, Drifted, Age(5*time.Minute), Tainted(inventory.Closed, time.Minute)), node("third", Rack("a"), Working, Age(time.Second))),
	Entry("a drifted group whose NotReady member the budget counts already", []string{"job", "sick"}, pool(Budget("2"), ByRack),
		node("job", Rack("a"), Working, Drifted), node("sick", Rack("a"), NotReady)),
	Entry("a closed group still, while a member is being repaired", []string{"job", "sick"}, pool(ByRack),
		node("job", Rack("a"), Working, Drifted, Tainted(inventory.Closed, time.Minute)), node("sick", Rack("a"), Condition(v1.ConditionTypeDisruptionReason))),
	Entry("none that its static pool has no room to replace", nil, pool(Replicas(1), NodeLimit(1)), node("job", Working, Drifted)),
	Entry("no group that exceeds the budget", []string{"single"}, pool(Budget("1"), ByRack),
		node("job", Rack("a"), Working, Drifted), node("idle", Rack("a"), Drifted), node("single", Working, Drifted)),
	Entry("no group with a member that drift cannot take", nil, pool(ByRack),
		node("job", Rack("a"), Working, Drifted), node("disabled", Rack("a"), DoNotDisrupt)),
)
