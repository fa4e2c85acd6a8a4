package decide_test

import (
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("The rules for drains and pods", func() {
	ago := func(d time.Duration) *metav1.Time { return new(metav1.NewTime(Now.Add(-d))) }
	evicted := func(since, grace time.Duration) PodOption {
		return func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ago(since-grace), new(int64(grace.Seconds()))
		}
	}
	// said joins the sentences of the first machine's blockers of one reason, and stars those that are Observed.
	said := func(reason apis.Reason, cluster Cluster, observed decide.ObservedNode) string {
		decisions := decide.Decide(cluster.Inventory(), decide.Observed{Nodes: map[types.UID]decide.ObservedNode{"a": observed}})
		return strings.Join(lo.FilterMap(explain.Reports(decisions)[0].Blockers, func(b decide.Blocker, _ int) (string, bool) {
			return lo.Ternary(b.Observed, "*", "") + explain.Sentence(b), b.Reason == reason
		}), " ")
	}

	Describe("on a node that was deleted ten minutes ago", func() {
		draining := func(m *Machine) {
			m.Claim.DeletionTimestamp, m.Node.DeletionTimestamp = ago(10*time.Minute), ago(10*time.Minute)
		}
		nodeKept := func(m *Machine) { m.Node.DeletionTimestamp = nil }
		nodeGone := func(m *Machine) { m.Node = nil }
		attached := func(m *Machine) {
			m.Claim.Status.Conditions = append(m.Claim.Status.Conditions,
				status.Condition{Type: v1.ConditionTypeVolumesDetached, Status: metav1.ConditionUnknown, LastTransitionTime: *ago(time.Minute)})
		}
		causeStored := func(m *Machine) {
			m.Claim.Status.Conditions = append(m.Claim.Status.Conditions,
				status.Condition{Type: apis.ConditionTypeBlockerPrefix + "DrainStuck", Status: metav1.ConditionTrue, Message: "Denied."})
		}
		detached := Condition(v1.ConditionTypeVolumesDetached)
		slow := Running(Pod(evicted(time.Minute, time.Hour)))
		late := func(since time.Duration) PodOption {
			return func(pod *corev1.Pod) { pod.CreationTimestamp = *ago(since) }
		}
		none, watched := decide.Drain{}, decide.Drain{Watched: true}
		const notEvicted = "For no known cause, Karpenter has not evicted default/a-0."

		DescribeTable("DrainStuck", func(drain decide.Drain, want string, options ...MachineOption) {
			cluster := ClusterOf(Pool("pool"), NewMachine("pool", "a", append([]MachineOption{draining}, options...)...))
			cluster.PDBs = []*policyv1.PodDisruptionBudget{PDB("held", "held")}
			Expect(said(apis.ReasonDrainStuck, cluster, decide.ObservedNode{Drain: drain})).To(Equal(want))
		},
			Entry("names a pod that has been Terminating for a minute", none, "The drain waits for Terminating Pod default/a-0 until 2030-01-01T13:00:00Z.", slow),
			Entry("takes an eviction for progress", none, "", slow, Running(Pod(evicted(59*time.Second, time.Hour)))),
			Entry("takes the controller's word for progress", decide.Drain{Watched: true, MovedAt: ago(59 * time.Second).Time}, "", slow),
			Entry("takes a new stage for progress", none, "", detached, ConditionFor(v1.ConditionTypeInstanceTerminating, 59*time.Second)),
			Entry("names a pod's finalizer", none, "The drain waits for Terminating Pod default/a-0, with the finalizer example.com/x, until 2030-01-01T12:00:20Z.",
				Running(Pod(evicted(70*time.Second, 30*time.Second), func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/x"} }))),
			Entry("passes over the pods that core does", none, notEvicted, Busy,
				Running(Pod(evicted(5*time.Minute, time.Second)), Pod(Mirror), Pod(Finished), Pod(ToleratingEverything, Protected))),
			Entry("names a daemon only once it is its turn", none, notEvicted, Running(Pod(Daemon))),
			Entry("leaves a budget to its own reason", none, "", Running(Pod(App("held")), Pod(Daemon))),
			Entry("leaves do-not-disrupt to its own reason", none, "", Running(Pod(Protected), Pod(Daemon))),
			Entry("leaves a job to its own reason, whatever it tolerates", none, "", Running(Pod(OnCompletion, ToleratingEverything))),
			Entry("gives core time for a pod that was just freed", decide.Drain{Watched: true, JustFreed: sets.New[types.UID]("a-0")}, "", Busy),
			Entry("quotes a refusal beside another reason, with the deadline", decide.Drain{Watched: true, PodErrors: map[types.UID]string{"a-0": "budget", "a-1": "no", "a-2": "never"}},
				`*The API server refuses to evict default/a-1, default/a-2 until 2030-01-01T13:00:00Z: "no".`,
				Running(Pod(App("held"))), Busy, Busy, OnClaim(v1.NodeClaimTerminationTimestampAnnotationKey, "2030-01-01T13:00:00Z")),
			Entry("does not take the eviction of a new pod for progress", none,
				"New pods of namespace default are bound to the node in spite of its taint, and the drain waits for each.",
				Running(Pod(late(5*time.Second), evicted(time.Second, time.Minute)))),
			Entry("gives way in the plugin to a stored cause", none, "", Busy, causeStored),
			Entry("does not give way in the controller", watched, notEvicted, Busy, causeStored),
			Entry("says that volumes are attached", none, "The drain waits for the node's volumes to be detached.", attached),
			Entry("names them where it can", decide.Drain{Watched: true, Volumes: []string{"x"}, VolumeCount: 1}, "*The drain waits for the deletion of VolumeAttachment x.", attached),
			Entry("says that core has stopped after the pods", none, "No pod is left to evict, but Karpenter has not gone on to terminate the instance."),
			Entry("says that the cloud has not begun", none, "The cloud has not begun to terminate instance kwok://a; Karpenter logs any error.", detached),
			Entry("says that it has not finished", none, "The cloud is still terminating instance kwok://a.", Condition(v1.ConditionTypeInstanceTerminating), nodeGone),
			Entry("cuts a long error", decide.Drain{Watched: true, CloudError: strings.Repeat("x", 2000)},
				`*The cloud provider fails for instance kwok://a: "`+strings.Repeat("x", 397)+`...".`, detached),
			Entry("says that the Node was never deleted", none, "Karpenter has not deleted the Node, so its drain has not begun.", Busy, nodeKept),
			Entry("says that a NodeClaim without an instance is kept", none,
				"No instance was launched, but Karpenter has not removed its finalizer from the NodeClaim.", Unlaunched),
			Entry("does not blame a finalizer before its turn", none, notEvicted, Busy, func(m *Machine) { m.Claim.Finalizers = []string{"example.com/x"} }),
		)
	})

	DescribeTable("DrainStuck on a node that core has yet to delete", func(drain decide.Drain, stuck bool, replacement ...MachineOption) {
		cluster := ClusterOf(Pool("pool"), NewMachine("pool", "a", Condition(v1.ConditionTypeDisruptionReason)), NewMachine("pool", "new", replacement...))
		Expect(said(apis.ReasonDrainStuck, cluster, decide.ObservedNode{Drain: drain, Replacements: []string{"new"}})).
			To(Equal(lo.Ternary(stuck, "*The removal has been decided, but Karpenter has not deleted the NodeClaim.", "")))
	},
		Entry("is given once its replacement has been ready for a minute", decide.Drain{Watched: true}, true),
		Entry("is not given before", decide.Drain{Watched: true}, false, func(m *Machine) {
			m.Claim.Status.Conditions = nil
			ConditionFor(v1.ConditionTypeInitialized, 59*time.Second)(m)
		}),
		Entry("is not given while that boots", decide.Drain{Watched: true}, false, Unregistered),
		Entry("is not given by the plugin", decide.Drain{}, false),
	)

	DescribeTable("NotEmpty", func(want string, pod PodOption) {
		m := NewMachine("pool", "a", Running(Pod(OwnedBy("apps/v1", "StatefulSet"), pod)))
		Expect(said(apis.ReasonNotEmpty, ClusterOf(Pool("pool", Policy(v1.ConsolidationPolicyWhenEmpty)), m), decide.ObservedNode{})).To(HaveSuffix(want))
	},
		Entry("calls a pod stuck once it has outlasted its grace", "still has default/a-0, stuck Terminating.", evicted(2*time.Minute, 30*time.Second)),
		Entry("does not before", "runs default/a-0.", evicted(2*time.Minute, time.Hour)),
	)

	Describe("PodDisruptionBudget", func() {
		budget := func(name string, expected, ready int32) *policyv1.PodDisruptionBudget {
			pdb := PDB(name, name)
			pdb.Spec.MinAvailable = new(intstr.FromInt32(1))
			pdb.Status = policyv1.PodDisruptionBudgetStatus{ExpectedPods: expected, CurrentHealthy: ready, DesiredHealthy: 1}
			return pdb
		}
		saidOf := func(pdbs ...*policyv1.PodDisruptionBudget) string {
			m := NewMachine("pool", "a")
			for _, pdb := range pdbs {
				Running(Pod(App(pdb.Name)))(m)
			}
			cluster := ClusterOf(Pool("pool"), m)
			cluster.PDBs = pdbs
			return said(apis.ReasonPodDisruptionBudget, cluster, decide.ObservedNode{})
		}

		It("names together the budgets that have the same way out", func() {
			Expect(saidOf(budget("x", 1, 1), budget("y", 2, 1), budget("z", 1, 0))).To(Equal(
				"PodDisruptionBudget default/x, default/z allows no disruption of default/a-0, default/a-2. " +
					"Of these, default/x: One replica with minAvailable 1 never allows it. " +
					"PodDisruptionBudget default/y allows no disruption of default/a-1. Too few of its pods are ready: it must keep 1."))
		})

		It("reads no cause from a status that is older than the spec", func() {
			pdb := budget("x", 1, 1)
			pdb.Generation = 1
			Expect(saidOf(pdb)).To(Equal("PodDisruptionBudget default/x allows no disruption of default/a-0."))
		})

		It("says that maxUnavailable cannot count bare pods", func() {
			pdb := budget("x", 0, 1)
			pdb.Spec.MinAvailable, pdb.Spec.MaxUnavailable = nil, new(intstr.FromInt32(1))
			Expect(saidOf(pdb)).To(HaveSuffix("Kubernetes finds no owner with replicas for its pods."))
		})
	})
})
