package integration

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/companion"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var bothPowers = options.Companion{OnCompletion: true, Floors: true, Mirror: options.Defaults().Mirror}

// startCompanion runs all its controllers until the spec ends or calls stop. Its clock stands still.
func startCompanion(as *rest.Config, flags options.Companion) (logged *gbytes.Buffer, stop func()) {
	GinkgoHelper()
	logged = gbytes.NewBuffer()
	settings := companion.ManagerOptions()
	settings.Metrics.BindAddress, settings.Controller.SkipNameValidation = "0", new(true)
	settings.Logger = funcr.New(func(_, line string) {
		GinkgoWriter.Println(line)
		_, _ = logged.Write([]byte(line + "\n"))
	}, funcr.Options{})
	m := lo.Must(manager.New(as, settings))
	running, cancel := context.WithCancel(ctx)
	Expect(companion.Register(running, m, flags, clock)).To(Succeed())
	stopped := make(chan error)
	go func() { stopped <- m.Start(running) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Expect(<-stopped).To(Succeed())
	})
	DeferCleanup(dropLeases)
	DeferCleanup(stop)
	return logged, stop
}

func companionsPool(options ...PoolOption) *v1.NodePool {
	pool := Pool("pool", options...)
	create(pool)
	return pool
}

// heldByCompanion names the Nodes and pods that have a record of the companion's.
func heldByCompanion() []string {
	GinkgoHelper()
	var names []string
	for _, node := range nodes() {
		names = append(names, lo.Ternary(marks.HasHoldRecord(&node), node.Name, ""))
	}
	for _, pod := range pods() {
		names = append(names, lo.Ternary(marks.HasHoldRecord(&pod), pod.Name, ""))
	}
	return lo.Compact(names)
}

func storedEvents(reason string) []string {
	GinkgoHelper()
	list := &corev1.EventList{}
	Expect(kube.List(ctx, list, client.MatchingFields{"reason": reason})).To(Succeed())
	return lo.Map(list.Items, func(e corev1.Event, _ int) string { return e.Type + " " + e.InvolvedObject.Name + ": " + e.Message })
}

// accountWith returns an account that has the rules' rights, and the role through which a spec can change them.
func accountWith(name string, rules ...rbacv1.PolicyRule) (*rest.Config, *rbacv1.ClusterRole) {
	GinkgoHelper()
	meta := metav1.ObjectMeta{Name: name}
	listNodes := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}}
	role := &rbacv1.ClusterRole{ObjectMeta: meta, Rules: append(rules, listNodes)}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
	}
	create(role, binding)
	DeferCleanup(remove, role, binding)
	limited := rest.CopyConfig(config)
	limited.Impersonate.UserName = name
	Eventually(lo.Must(client.New(limited, client.Options{})).List).WithArguments(ctx, &corev1.NodeList{}).Should(Succeed())
	return limited, role
}

// mayWriteOnly returns an account that can write Nodes or pods, but not both.
func mayWriteOnly(resources ...string) *rest.Config {
	GinkgoHelper()
	limited, _ := accountWith("only-"+resources[0],
		rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}},
		rbacv1.PolicyRule{APIGroups: []string{v1alpha1.Group}, Resources: []string{"*"}, Verbs: []string{"*"}},
		rbacv1.PolicyRule{
			APIGroups: []string{"*"}, Resources: append(resources, "events", "leases", "nodeclaims", "nodeclaims/status"), Verbs: []string{"create", "patch"},
		})
	return limited
}

var _ = Describe("The companion", func() {
	grace := Grace(time.Hour)

	It("stamps jobs, holds their node only under a grace period, and leaves what users wrote", func() {
		pool := companionsPool(Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		a := NewMachine("pool", "a", grace, Running(Pod(Named("job"), OfJob), Pod(Named("web"))))
		b := NewMachine("pool", "b", Running(Pod(Named("timed"), OfJob, Annotated(v1.DoNotDisruptAnnotationKey, "30m")), Pod(Named("own"), OfJob, Protected)))
		c := NewMachine("pool", "c", grace, DoNotDisrupt, Running(Pod(Named("guest"), OfJob)))
		join(a, b, c, NewMachine("pool", "d", grace, Busy))
		startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a", "job", "timed", "guest"))

		By("writing a hold again that someone takes off")
		unannotate(a.Node, v1.DoNotDisruptAnnotationKey)
		Eventually(doNotDisruptOn).WithArguments(a.Node).Should(Equal("true"))

		unannotate(pool, apis.JobsRunToCompletionAnnotationKey)
		Eventually(heldByCompanion).Should(BeEmpty())
		Expect(lo.Map([]client.Object{a.Node, a.Pods[0], b.Pods[0], b.Pods[1], c.Node}, func(o client.Object, _ int) string { return doNotDisruptOn(o) })).
			To(Equal([]string{"", "", "30m", "true", "true"}))
		// The cache holds less than the API server, and no write may lose the rest.
		Expect(fresh(a.Pods[0]).Spec.Containers[0].Image).NotTo(BeEmpty())
	})

	It("protects jobs without the right to list DaemonSets, and closes a node by a cordon, which shuts out none", func() {
		companionsPool()
		a := NewMachine("pool", "a", Drifted, Running(Pod(Named("job"), OnCompletion)))
		join(a)
		groups := []string{"", "policy", "coordination.k8s.io", "events.k8s.io", "karpenter.sh", v1alpha1.Group}
		limited, _ := accountWith("no-apps", rbacv1.PolicyRule{APIGroups: groups, Resources: []string{"*"}, Verbs: []string{"*"}})
		logged, _ := startCompanion(limited, bothPowers)
		Eventually(heldByCompanion).Should(ContainElement("job"))
		Eventually(nodes).Should(ConsistOf(And(HaveField("Spec.Unschedulable", true),
			HaveField("Spec.Taints", ContainElement(HaveField("Effect", corev1.TaintEffectPreferNoSchedule))))))
		Expect(logged).To(gbytes.Say("closing nodes by a cordon until the rights"))
	})

	It("keeps a job's hold once its pool is deleted, across a restart", func() {
		pool := companionsPool(Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		a, b := NewMachine("pool", "a", grace, Running(Pod(Named("job"), OfJob))), NewMachine("pool", "b", grace, Running(Pod(Named("control"), OfJob)))
		join(a, b)
		_, stop := startCompanion(config, bothPowers)
		Eventually(claims).Should(HaveEach(HaveField("Annotations", HaveKey(marks.NodePoolKeysAnnotationKey))))
		Eventually(heldByCompanion).Should(HaveLen(4))
		stop()
		remove(pool, b.Pods[0])
		startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a", "job"))
		Consistently(heldByCompanion).Should(ConsistOf("a", "job"))
	})

	It("lifts no floor's hold in a restart, and moves one off a node that drifts", func() {
		companionsPool(Key(apis.MinNodesAnnotationKey, "1"))
		a, b := NewMachine("pool", "a"), NewMachine("pool", "b", Held)
		join(a, b)
		startCompanion(config, bothPowers)
		Consistently(heldByCompanion, 2*time.Second).Should(ConsistOf("b"))
		Eventually(func() error {
			claim := fresh(b.Claim)
			claim.StatusConditions().SetTrue(v1.ConditionTypeDrifted)
			return kube.Status().Update(ctx, claim)
		}).Should(Succeed())
		Eventually(heldByCompanion).Should(ConsistOf("a"))
	})

	It("without a power, takes away what one has left, and warns once of each key that does nothing", func() {
		companionsPool(Key(apis.MinNodesAnnotationKey, "1"), Key(apis.AtomicScaleDownAnnotationKey, "true"))
		a := NewMachine("pool", "a", grace, Held, Priority(5), Tainted(inventory.Closed, time.Minute), Running(Pod(Named("job"), OnCompletion, Stamped)))
		join(a)
		create(Pod(Named("unbound"), Stamped, SkipReschedule))
		startCompanion(config, options.Companion{})
		Eventually(heldByCompanion).Should(BeEmpty())
		Eventually(nodes).Should(ConsistOf(HaveField("Spec.Taints", BeEmpty())))
		Eventually(storedEvents).WithArguments(apis.EventKeyIgnored).Should(ConsistOf(
			"Warning pool: karpenter.sh/min-nodes has no effect: the companion runs without --floors",
			HavePrefix("Warning pool: karpenter.sh/atomic-scale-down has no effect: it needs the extension"),
			HavePrefix("Warning a: karpenter.sh/deprovisioning-priority has no effect"),
			HavePrefix("Warning unbound: karpenter.sh/skip-reschedule has no effect"),
			"Warning job: karpenter.sh/safe-to-evict has no effect: the companion runs without --on-completion",
		))
		Expect(newShell().out("why a")).To(ContainSubstring("deprovisioning-priority has no effect"))
	})

	It("logs once for each kind of write to Nodes that it may not make, and goes on", func() {
		limited, flags := mayWriteOnly("pods"), bothPowers
		flags.Mirror.Annotations = true
		companionsPool()
		machines := Alike(3, "pool", "a", grace, Drifted, Working)
		join(machines...)

		logged, _ := startCompanion(limited, flags)
		refusals := func() []string {
			return lo.Filter(strings.Split(string(logged.Contents()), "\n"), func(line string, _ int) bool { return strings.Contains(line, "forbidden") })
		}
		once := ConsistOf(ContainSubstring("not mirroring"), ContainSubstring("not annotating"), ContainSubstring("not holding"), ContainSubstring("not steering"))
		Eventually(refusals).Should(once)
		Eventually(heldByCompanion).Should(ConsistOf("a0-0", "a1-0", "a2-0"))
		Eventually(conditionOf).WithArguments(machines[0]).Should(HaveField("Reason", "AwaitingCompletion"))
		clock.Step(10 * time.Minute)
		Consistently(refusals, 5*time.Second).Should(once)
		Expect(storedEvents(apis.EventAwaitingCompletion)).To(BeEmpty())
	})

	It("holds the node of a job that it may not stamp", func() {
		companionsPool()
		a := NewMachine("pool", "a", Working)
		join(a)
		startCompanion(mayWriteOnly("nodes", "nodes/status"), bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a"))
		Consistently(heldByCompanion, time.Second).Should(ConsistOf("a"))
		finish(a.Pods[0])
		Eventually(heldByCompanion).Should(BeEmpty())
	})

	It("says in its Lease that it runs, and writes nothing on a pool", func() {
		pool := companionsPool()
		a := NewMachine("pool", "a", grace, Working)
		join(a)
		_, stop := startCompanion(config, options.Companion{OnCompletion: true})
		Eventually(leaseFor).WithArguments(kwokKind).Should(And(
			HaveField("State", presence.Running), HaveField("Controller", presence.Companion), HaveField("Settings.Companion.OnCompletion", true),
		))
		Eventually(conditionOf).WithArguments(a).ShouldNot(BeNil())
		Expect(fresh(pool).Annotations).To(BeEmpty())
		stop()
		Expect(leaseFor(kwokKind).State).To(Equal(presence.Stopped))
	})

	It("lifts what it wrote and stands down when the extension starts, and takes over when that stops", func() {
		companionsPool(Key(apis.MinNodesAnnotationKey, "2"))
		join(NewMachine("pool", "a", grace, Working), NewMachine("pool", "b"))
		logged, _ := startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a", "a-0", "b"))

		stop := renewLease(config, extensionOf(kwokKind))
		Eventually(heldByCompanion).Should(BeEmpty())
		Expect(logged).To(gbytes.Say("standing down"))
		Eventually(storedEvents).WithArguments(apis.EventCompanionStandingDown).Should(ConsistOf(HaveSuffix("It can be uninstalled")))

		late := NewMachine("pool", "c", grace, Working)
		join(late)
		Consistently(func(g Gomega) {
			g.Expect(heldByCompanion()).To(BeEmpty())
			g.Expect(conditionOf(late)).To(BeNil())
		}, 5*time.Second).Should(Succeed())

		stop()
		Eventually(heldByCompanion, 10*time.Second).Should(ConsistOf("a", "a-0", "c", "c-0"))
		Eventually(conditionOf).WithArguments(late).ShouldNot(BeNil())
	})

	It("takes over, floors included, when the extension's Lease runs out", func() {
		companionsPool(Key(apis.MinNodesAnnotationKey, "1"))
		join(NewMachine("pool", "a"))
		storeLease(extensionOf(kwokKind), time.Now().Add(8*time.Second-presence.Duration))
		logged, _ := startCompanion(config, bothPowers)
		Eventually(logged).Should(gbytes.Say("standing down"))
		Expect(heldByCompanion()).To(BeEmpty())
		Eventually(heldByCompanion, 18*time.Second).Should(ConsistOf("a"))
	})

	It("goes on protecting the nodes of a provider for which no extension runs", func() {
		companionsPool()
		other, b := Pool("other"), NewMachine("other", "b", grace, Working)
		ofOtherProvider(other, b)
		create(other)
		join(NewMachine("pool", "a", grace, Working), b)
		startCompanion(config, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a", "a-0", "b", "b-0"))
		renewLease(config, extensionOf(kwokKind))
		Eventually(heldByCompanion).Should(ConsistOf("b", "b-0"))
		Consistently(heldByCompanion, time.Second).Should(ConsistOf("b", "b-0"))
		Eventually(storedEvents).WithArguments(apis.EventCompanionStandingDown).Should(ConsistOf(HavePrefix("Warning pool:")))
	})

	It("goes on protecting where it may neither read nor write Leases, and says so once", func() {
		companionsPool()
		join(NewMachine("pool", "a", grace, Working))
		renewLease(config, extensionOf(kwokKind))
		limited, role := accountWith("no-leases", rbacv1.PolicyRule{
			APIGroups: []string{"", "apps", "policy", "karpenter.sh", v1alpha1.Group}, Resources: []string{"*"}, Verbs: []string{"*"},
		})
		logged, _ := startCompanion(limited, bothPowers)
		Eventually(heldByCompanion).Should(ConsistOf("a", "a-0"))
		Consistently(heldByCompanion, 2*presence.Interval).Should(ConsistOf("a", "a-0"))
		Expect(strings.Count(string(logged.Contents()), presence.ErrForbidden.Error())).To(Equal(1))
		Expect(strings.Count(string(logged.Contents()), "failed renewing the lease")).To(Equal(1))

		role.Rules[0].APIGroups = []string{"*"}
		Expect(kube.Update(ctx, role)).To(Succeed())
		Eventually(heldByCompanion).Should(BeEmpty())
	})
})
