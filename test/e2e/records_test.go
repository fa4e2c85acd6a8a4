package e2e

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func records() []v1alpha1.NodeRemoval {
	GinkgoHelper()
	list := &v1alpha1.NodeRemovalList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return list.Items
}

// recordOf waits until the machine is in exactly one NodeRemoval of that phase.
func recordOf(m machine, phase v1alpha1.Phase) v1alpha1.NodeRemoval {
	GinkgoHelper()
	var found []v1alpha1.NodeRemoval
	Eventually(func(g Gomega) {
		all := records()
		found = lo.Filter(all, func(record v1alpha1.NodeRemoval, _ int) bool {
			lists := slices.ContainsFunc(record.Spec.Nodes, func(n v1alpha1.Node) bool { return n.NodeClaim == m.claim })
			return lists && record.Status.Phase == phase
		})
		g.Expect(found).To(HaveLen(1), "%s must be in one record of phase %s, among %+v", m.claim, phase, all)
	}, "30s").Should(Succeed())
	return found[0]
}

func expiringAfter(lifetime string) PoolOption {
	return func(pool *v1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = v1.MustParseNillableDuration(lifetime) }
}

// evictionOf waits for the pod's Evicted event.
func evictionOf(pod *corev1.Pod) string {
	GinkgoHelper()
	var found []string
	Eventually(events("Evicted"), "30s").Should(ContainElement(HavePrefix("Pod/%s: ", pod.Name), &found))
	return found[0]
}

var _ = Describe("The history", func() {
	It("says why a replaced node and its pod went, also after a restart and without the events", func() {
		startKarpenter()
		old := poolOf(dynamicKind, 1)[0]
		occupy([]machine{old})
		pod := &podsOf("web")()[0]
		edit("pool", NewTemplate, Budget("100%"))
		expectGone(old)
		eviction := evictionOf(pod)
		restartKarpenter(func() { kubectl("delete events --all --wait=false") })

		Eventually(func() (string, error) { return local.Kubectl(ctx, nil, "scaledown", "why", old.node) }, "30s").
			Should(And(MatchRegexp("(?i)drifted"), ContainSubstring(pod.Name)))
		Expect(kubectl("scaledown why pod/%s", pod.Name)).To(And(MatchRegexp("(?i)drifted"), ContainSubstring(old.node)))
		Expect(eviction).To(And(ContainSubstring(old.node), MatchRegexp("(?i)drifted")))

		record := recordOf(old, v1alpha1.PhaseRemoved)
		Expect(record.Spec).To(And(
			HaveField("NodePool", "pool"), HaveField("Cause", "Drifted"), HaveField("DriftReason", "NodePoolDrifted"),
			HaveField("Nodes", ConsistOf(And(
				HaveField("Node", old.node), HaveField("Zone", ZoneA), HaveField("InstanceType", Small), HaveField("PricePerHour", Not(BeEmpty())),
			))),
		))
		Expect(record.Status).To(And(
			HaveField("Replacements", Equal(history.Launched()[1:])),
			HaveField("Pods", ConsistOf(And(HaveField("Name", pod.Name), HaveField("Owner", ContainSubstring("/web")), HaveField("Evicted", true)))),
			HaveField("FinishedAt.Time", BeTemporally(">=", record.Status.StartedAt.Time)),
		))
		Expect(kubectl("get noderemovals")).To(MatchRegexp(`^NAME +POOL +NODE +CAUSE +PHASE +AGE\n\S+ +pool +%s +Drifted +Removed +\w+\n$`, old.node))

		var listed struct {
			Removals []struct{ NodePool, Cause, Outcome string }
		}
		Expect(json.Unmarshal([]byte(kubectl("scaledown history -o json")), &listed)).To(Succeed())
		Expect(listed.Removals).To(ConsistOf(And(HaveField("NodePool", "pool"), HaveField("Cause", "Drifted"), HaveField("Outcome", "Removed"))))
	})

	It("tells expiry, a user's delete and a scale-down apart, in the records and to the pods", func() {
		startKarpenter()
		expiring := dynamicPool("expiring", 1, expiringAfter("30s"))[0]
		evicted := map[machine]*corev1.Pod{expiring: place(expiring, inPool("expiring"))}
		deleted, surplus := dynamicPool("dynamic", 1)[0], staticPool(1)[0]
		for _, m := range []machine{deleted, surplus} {
			evicted[m] = place(m, inPool("none"))
		}
		Eventually(pods).Should(And(HaveLen(3), HaveEach(beRunning)))
		kubectl("delete nodeclaim %s --wait=false", deleted.claim)
		kubectl("scale nodepool pool --replicas=0")
		expectGone(expiring, deleted, surplus)

		for m, cause := range map[machine]string{expiring: "Expired", deleted: "Deleted", surplus: "ScaledDown"} {
			Expect(recordOf(m, v1alpha1.PhaseRemoved)).To(And(
				HaveField("Spec.Cause", cause), HaveField("Status.Pods", ConsistOf(HaveField("Name", evicted[m].Name)))))
			Expect(evictionOf(evicted[m])).To(ContainSubstring(m.node))
		}
		Expect(evictionOf(evicted[expiring])).To(MatchRegexp("(?i)expired"))
		Expect(evictionOf(evicted[surplus])).To(And(MatchRegexp("(?i)scaled ?down"), Not(ContainSubstring("Forceful"))))
	})

	It("costs an empty node at most two writes", func() {
		startKarpenter()
		var mu sync.Mutex
		versions := map[string]sets.Set[string]{}
		follow(&v1alpha1.NodeRemoval{}, func(record client.Object, _ bool) {
			mu.Lock()
			defer mu.Unlock()
			versions[record.GetName()] = sets.New(record.GetResourceVersion()).Union(versions[record.GetName()])
		})
		idle, surplus := dynamicPool("dynamic", 2), staticPool(2)
		edit("dynamic", Budget("100%"))
		edit("pool", Replicas(0))
		expectGone(slices.Concat(idle, surplus)...)
		for cause, machines := range map[string][]machine{"Empty": idle, "ScaledDown": surplus} {
			for _, m := range machines {
				Expect(recordOf(m, v1alpha1.PhaseRemoved).Spec.Cause).To(Equal(cause))
			}
		}
		Consistently(func() []int {
			mu.Lock()
			defer mu.Unlock()
			return lo.MapToSlice(versions, func(_ string, seen sets.Set[string]) int { return seen.Len() })
		}, 5*time.Second).Should(And(HaveLen(4), HaveEach(BeNumerically("<=", 2))))
	})

	It("has what stock does beside the companion", Label("companion"), func() {
		startStock()
		installCompanion()
		idle, deleted := dynamicPool("idle", 1)[0], dynamicPool("busy", 1)[0]
		pod := place(deleted, inPool("none"))
		// The companion has seen the pod once it has explained the node.
		Eventually(reasonsByClaim).Should(HaveEach(Not(BeEmpty())))
		edit("idle", Budget("100%"))
		kubectl("delete nodeclaim %s --wait=false", deleted.claim)
		expectGone(idle, deleted)
		Expect(recordOf(deleted, v1alpha1.PhaseRemoved)).To(And(
			HaveField("Spec.Cause", "Deleted"), HaveField("Status.Pods", ConsistOf(HaveField("Name", pod.Name)))))
		chosen := recordOf(idle, v1alpha1.PhaseRemoved)
		needsStock("v1.2.0", "the reason of a removal on its NodeClaim")
		Expect(chosen.Spec.Cause).To(Equal("Empty"))
	})
})
