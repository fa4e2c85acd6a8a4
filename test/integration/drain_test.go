package integration

import (
	"context"
	"errors"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/node/termination"
	"sigs.k8s.io/karpenter/pkg/controllers/node/termination/terminator"
	"sigs.k8s.io/karpenter/pkg/controllers/nodeclaim/lifecycle"

	"github.com/karpenter-scaledown/scaledown/internal/apply/deletes"
	"github.com/karpenter-scaledown/scaledown/internal/controllers/static"
	"github.com/karpenter-scaledown/scaledown/internal/options"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// drainRig also runs core's termination, and stands in for the kubelet.
type drainRig struct {
	rig
	evictions *terminator.Queue
}

// newDrainRig sets the clock to the API server's, which dates every deletion.
func newDrainRig(c client.WithWatch) drainRig {
	GinkgoHelper()
	clock.SetTime(time.Now())
	coreState = newCoreState()
	var r drainRig
	controllers, err := wire(options.Defaults(), listingAllAttachments(c), func(all controllerList) controllerList {
		r.evictions = part[*terminator.Queue](rig{all})
		return all
	})
	Expect(err).NotTo(HaveOccurred())
	r.rig = withEngine(controllers).synced()
	return r
}

// listingAllAttachments stands in for the two indexes of core's cache that the API server does not have.
func listingAllAttachments(c client.WithWatch) client.WithWatch {
	return interceptor.NewClient(c, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			switch list.(type) {
			case *storagev1.VolumeAttachmentList:
				opts = nil
			case *corev1.NodeList:
				opts = lo.Reject(opts, func(o client.ListOption, _ int) bool { _, byField := o.(client.MatchingFields); return byField })
			}
			return c.List(ctx, list, opts...)
		},
	})
}

// terminate gives each of core's controllers one try. Their errors are what the specs are about.
func (r drainRig) terminate() {
	GinkgoHelper()
	for _, claim := range claims() {
		if claim.DeletionTimestamp != nil {
			_, _ = part[*lifecycle.Controller](r.rig).Reconcile(ctx, &claim)
		}
	}
	for _, node := range nodes() {
		_, _ = part[*termination.Controller](r.rig).Reconcile(ctx, &node)
	}
	for _, pod := range pods() {
		_, _ = r.evictions.Reconcile(ctx, &pod)
	}
	for _, pod := range pods() {
		if pod.DeletionTimestamp != nil && lo.FromPtr(pod.DeletionGracePeriodSeconds) <= corev1.DefaultTerminationGracePeriodSeconds {
			remove(&pod)
		}
	}
}

// work lets core go on for some time, in which the status controller looks every ten seconds.
func (r drainRig) work(span time.Duration) {
	GinkgoHelper()
	for end := clock.Now().Add(span); clock.Now().Before(end); clock.Step(10 * time.Second) {
		r.terminate()
		r.explain()
	}
}

// expectStuck sees that the machine is reported within two minutes, and not in the first.
func (r drainRig) expectStuck(m *Machine, message OmegaMatcher, advice string) {
	GinkgoHelper()
	r.work(time.Minute)
	Expect(conditionOf(m)).To(HaveField("Reason", "Disrupting"))
	r.work(time.Minute)
	Expect(conditionOf(m)).To(And(HaveField("Status", metav1.ConditionTrue), HaveField("Reason", "DrainStuck"), HaveField("Message", message)))
	Expect(wayOutOf(m)).To(ContainSubstring(advice))
}

func (r drainRig) expectGone() {
	GinkgoHelper()
	r.work(time.Minute)
	Expect(nodes()).To(BeEmpty())
	Expect(claims()).To(BeEmpty())
}

// wayOutOf is the advice that the controller has stored for a stuck drain, if any.
func wayOutOf(m *Machine) string {
	GinkgoHelper()
	return fresh(m.Claim).StatusConditions().Get(apis.ConditionTypeBlockerPrefix + "DrainStuck").Message
}

func stoppingFor(grace time.Duration) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(grace.Seconds())) }
}

// denyEviction installs a real admission policy, and returns a function that takes it away.
func denyEviction(pod *corev1.Pod) (allow func()) {
	GinkgoHelper()
	name := metav1.ObjectMeta{Name: "no-evictions"}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{pod.Name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods/eviction"}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "ask the database team"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	create(policy, binding)
	DeferCleanup(remove, binding, policy)
	try := func() error {
		return kube.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}})
	}
	Eventually(try).ShouldNot(Succeed())
	return func() {
		remove(binding, policy)
		Eventually(try).Should(Succeed())
	}
}

// reluctantCloud answers Delete as a spec tells it to.
type reluctantCloud struct {
	cloudprovider.CloudProvider
	answer func() error
}

func (c *reluctantCloud) Delete(ctx context.Context, claim *v1.NodeClaim) error {
	if c.answer != nil {
		return c.answer()
	}
	return c.CloudProvider.Delete(ctx, claim)
}

func cloudAnswering(answer func() error) *reluctantCloud {
	cloud := &reluctantCloud{CloudProvider: cloudProvider, answer: answer}
	cloudProvider = cloud
	DeferCleanup(func() { cloudProvider = cloud.CloudProvider })
	return cloud
}

var _ = Describe("A drain", func() {
	deletedMachine := func(options ...MachineOption) *Machine {
		m := NewMachine("pool", "a", options...)
		create(Pool("pool"))
		join(m)
		Expect(kube.Delete(ctx, m.Claim)).To(Succeed())
		return m
	}
	// why runs the plugin, whose clock is the real one. It can show only what needs no minute to pass.
	why := func() string { return newShell().out("why a") }

	It("names a Terminating pod with a week of grace", Label("wayout:waitForShutdown"), func() {
		m := deletedMachine(Running(Pod(Named("slow"), stoppingFor(7*24*time.Hour)), Pod(), Pod(Daemon)))
		r := newDrainRig(kube)
		r.terminate()
		until := fresh(m.Pods[0]).DeletionTimestamp.Add(time.Minute)
		r.expectStuck(m, HaveSuffix("The drain waits for Terminating Pod default/slow until %s.", words.Time(until)), "")
		Expect(kube.Delete(ctx, m.Pods[0], client.GracePeriodSeconds(0))).To(Succeed())
		r.expectGone()
	})

	It("is not stuck while its pods stop one after another", func() {
		slow := Pod(stoppingFor(time.Hour))
		m := deletedMachine(Running(slow, slow, slow, slow, Pod(Daemon, stoppingFor(time.Hour))))
		r := newDrainRig(kube)
		for _, pod := range m.Pods[:4] {
			r.work(50 * time.Second)
			remove(pod)
			// Core has not come to the daemon yet.
			r.explain()
			Expect(conditionOf(m)).To(HaveField("Reason", "Disrupting"))
		}
		r.work(90 * time.Second)
		Expect(conditionOf(m)).To(HaveField("Message", ContainSubstring("Terminating Pod default/a-4")))
	})

	It("is found stuck though no leader lasts a minute", func() {
		m := deletedMachine(Running(Pod(Named("slow"), stoppingFor(time.Hour))))
		newDrainRig(kube).work(50 * time.Second)
		now := clock.Now()
		r := newDrainRig(kube)
		clock.SetTime(now.Add(20 * time.Second))
		// Core gets a moment to take the drain up again.
		r.work(10 * time.Second)
		Expect(conditionOf(m)).To(HaveField("Reason", "Disrupting"))
		r.work(30 * time.Second)
		Expect(conditionOf(m)).To(HaveField("Message", ContainSubstring("Terminating Pod default/slow")))
	})

	It("quotes the admission policy that denies an eviction, across a restart too", Label("wayout:allowEviction"), func() {
		m := deletedMachine(Running(Pod(Named("guarded")), Pod(Daemon)))
		allow := denyEviction(m.Pods[0])
		r := newDrainRig(kube)
		r.expectStuck(m, MatchRegexp(`refuses to evict default/guarded: ".*'no-evictions'.*ask the database team"\.$`), "admission policy")
		Expect(why()).To(And(ContainSubstring("ask the database team"), ContainSubstring("Way out: Mend what the error names")))

		before, now := fresh(m.Claim).ResourceVersion, clock.Now()
		r = newDrainRig(kube)
		clock.SetTime(now)
		r.work(30 * time.Second)
		Expect(fresh(m.Claim).ResourceVersion).To(Equal(before))
		allow()
		r.expectGone()
	})

	It("says that an expired node is draining, and blames its PodDisruptionBudget alone", func() {
		pdb := PDB("api", "api")
		// For a budget that has not been counted yet, the API server has the client retry an eviction for 100 seconds.
		pdb.Status.ObservedGeneration = 1
		create(pdb)
		m := deletedMachine(Running(Pod(App("api")), Pod(Daemon)), func(m *Machine) { m.Claim.Spec.ExpireAfter = v1.MustParseNillableDuration("0s") })
		r := newDrainRig(kube)
		r.work(2 * time.Minute)
		Expect(conditionOf(m)).To(HaveField("Message", MatchRegexp(`^Draining since \S+: expired\. PodDisruptionBudget default/api allows no disruption of default/a-0\.$`)))
		Expect(newShell().out("why")).To(ContainSubstring("expired, draining; default/api allows no eviction now"))

		By("not taking the budget's last refusal for another cause")
		remove(PDB("api", "api"))
		r.explain()
		Expect(conditionOf(m)).To(HaveField("Reason", "Disrupting"))
		r.expectGone()
	})

	It("names the pods that nothing evicts", func() {
		m := deletedMachine(Busy, Running(Pod(Daemon)))
		r := newDrainRig(kube)
		Expect(kube.Delete(ctx, m.Node)).To(Succeed())
		r.explain()
		clock.Step(62 * time.Second)
		r.explain()
		Expect(conditionOf(m)).To(HaveField("Message", HaveSuffix("For no known cause, Karpenter has not evicted default/a-0.")))
	})

	It("says that new pods keep arriving", Label("wayout:stopNewPods"), func() {
		m := deletedMachine(Running(Pod(stoppingFor(time.Hour))))
		// The API server dates a pod by its own clock, which the spec cannot move.
		born := map[string]time.Time{}
		r := newDrainRig(interceptor.NewClient(kube, interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				err := c.List(ctx, list, opts...)
				if found, ok := list.(*corev1.PodList); ok {
					for i, pod := range found.Items {
						found.Items[i].CreationTimestamp.Time = lo.CoalesceOrEmpty(born[pod.Name], pod.CreationTimestamp.Time)
					}
				}
				return err
			},
		}))
		for i := range 9 {
			r.work(20 * time.Second)
			bind(m, Pod(stoppingFor(time.Hour)))
			born[m.Pods[i+1].Name] = clock.Now()
			remove(m.Pods[i])
		}
		Expect(conditionOf(m)).To(HaveField("Message", ContainSubstring("New pods of namespace default are bound to the node in spite of its taint")))
		remove(m.Pods[9])
		r.expectGone()
	})

	DescribeTable("names the VolumeAttachments that it waits for", Label("wayout:detachVolumes"), func(count int, named string) {
		attachments := lo.Times(count, func(i int) client.Object {
			return &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("csi-", i), Finalizers: []string{"example.com/csi"}}, Spec: storagev1.VolumeAttachmentSpec{
				Attacher: "example.com", NodeName: "a", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new(fmt.Sprint("volume-", i))},
			}}
		})
		create(attachments...)
		DeferCleanup(func() { remove(attachments...) })
		m := deletedMachine()
		r := newDrainRig(kube)
		r.expectStuck(m, HaveSuffix("The drain waits for the deletion of %s.", named), "Removing their finalizers")
		Expect(why()).To(ContainSubstring(named))
		remove(attachments...)
		r.expectGone()
	}, Entry("by name", 2, "VolumeAttachment csi-0, csi-1"), Entry("by number, where core names only some", 7, "7 VolumeAttachments"))

	It("quotes the cloud's error, and keeps the message while only a request's ID changes", Label("wayout:mendCloudError"), func() {
		request := 0
		cloud := cloudAnswering(func() error { request++; return fmt.Errorf("request r-%d: the instance is protected", request) })
		m := deletedMachine()
		r := newDrainRig(kube)
		r.expectStuck(m, HaveSuffix(`The cloud provider fails for instance kwok://a: "request r-1: the instance is protected".`), "termination protection")
		cloud.answer = nil
		r.expectGone()
	})

	It("names an instance that is slow to terminate", Label("wayout:waitForInstance"), func() {
		cloud := cloudAnswering(func() error { return nil })
		m := deletedMachine()
		r := newDrainRig(kube)
		r.expectStuck(m, HaveSuffix("The cloud is still terminating instance kwok://a."), "")
		cloud.answer = nil
		r.expectGone()
	})

	DescribeTable("names a foreign finalizer", Label("wayout:releaseFinalizer"), func(kind string, pick func(*Machine) client.Object) {
		m := deletedMachine(func(m *Machine) { pick(m).SetFinalizers([]string{v1.TerminationFinalizer, "example.com/backup"}) })
		r := newDrainRig(kube)
		r.expectStuck(m, HaveSuffix("The %s is kept by the finalizer example.com/backup.", kind), "")
		patch(pick(m), `{"metadata":{"finalizers":null}}`)
		r.expectGone()
	},
		Entry("on the Node", "Node", func(m *Machine) client.Object { return m.Node }),
		Entry("on the NodeClaim", "NodeClaim", func(m *Machine) client.Object { return m.Claim }),
	)

	It("names a termination timestamp that is no time", Label("wayout:correctTimestamp"), func() {
		m := deletedMachine(Busy, OnClaim(v1.NodeClaimTerminationTimestampAnnotationKey, "tomorrow"))
		r := newDrainRig(kube)
		r.expectStuck(m, HaveSuffix(`nodeclaim-termination-timestamp, "tomorrow", is not a time.`), "")
		annotate(m.Claim, v1.NodeClaimTerminationTimestampAnnotationKey, words.Time(clock.Now().Add(time.Hour)))
		r.expectGone()
	})

	Context("whose delete the API server refuses", Label("wayout:allowWrite"), func() {
		const refusal = `The API server refuses a step of the removal: "denied by a webhook".`
		var refuses func(client.Object) bool
		var guarded client.WithWatch
		BeforeEach(func() {
			refuses = func(object client.Object) bool { return object.GetName() == "a" }
			guarded = onDelete(func(object client.Object, proceed func() error) error {
				if refuses(object) {
					return errors.New("denied by a webhook")
				}
				return proceed()
			})
		})
		// expectRefused sees that the machine is reported after a minute of tries, and deleted once the refusals end.
		expectRefused := func(r drainRig, m *Machine, try func()) {
			GinkgoHelper()
			for i := range 3 {
				try()
				r.synced().explain()
				if i < 2 {
					Expect(conditionOf(m).Reason).NotTo(Equal("DrainStuck"))
				}
				clock.Step(40 * time.Second)
			}
			Expect(conditionOf(m)).To(And(HaveField("Reason", "DrainStuck"), HaveField("Message", HaveSuffix(refusal))))
			refuses = func(client.Object) bool { return false }
			try()
			Expect(deleted()).To(ContainElement("a"))
		}

		It("quotes that for the Node", func() {
			m := deletedMachine(Busy)
			r := newDrainRig(guarded)
			r.expectStuck(m, HaveSuffix(refusal), "a webhook")
			refuses = func(client.Object) bool { return false }
			r.expectGone()
		})

		It("quotes that for a command", func() {
			m := NewMachine("pool", "a", Consolidatable)
			create(Pool("pool"))
			join(m)
			r := newDrainRig(guarded)
			commands := r.disrupt()
			Expect(commands).To(HaveLen(1))
			expectRefused(r, m, func() { r.execute(commands) })
		})

		It("quotes that for a member of a committed group", func() {
			m, pool := member("a"), Pool("pool", ByRack, Replicas(0))
			create(pool)
			join(m, member("b"))
			r := newDrainRig(guarded)
			_, _ = part[*static.Controller](r.rig).Reconcile(ctx, fresh(pool))
			Expect(deleted()).To(ConsistOf("b"))
			expectRefused(r, m, func() { _, _ = part[*deletes.Finisher](r.rig).Reconcile(ctx) })
		})

		It("quotes that for a node that a static pool has chosen", func() {
			m, pool := NewMachine("pool", "a"), Pool("pool", Replicas(0))
			create(pool)
			join(m)
			r := newDrainRig(guarded)
			expectRefused(r, m, func() { _, _ = part[*static.Controller](r.rig).Reconcile(ctx, fresh(pool)) })
		})
	})
})
