package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/state/informer"
	"sigs.k8s.io/karpenter/pkg/events"
	coreoptions "sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Closing a node", func() {
	DescribeTable("cordons it only where the taint would shut out a DaemonSet, and undoes that", func(cordoned bool, daemonSet *appsv1.DaemonSet, options ...MachineOption) {
		pool, m := Pool("pool", Replicas(0)), NewMachine("pool", "a", append(options, Working)...)
		create(pool, daemonSet)
		join(m)
		r := extended().settle()
		Expect(fresh(m.Node).Spec).To(And(HaveField("Unschedulable", cordoned), HaveField("Taints", ContainElement(And(
			HaveField("Key", apis.AwaitingCompletionTaintKey),
			HaveField("Effect", lo.Ternary(cordoned, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoSchedule)))))))
		scale(pool, 1)
		r.settle()
		Expect(closed()).To(BeEmpty())
		Expect(fresh(m.Node).Annotations).To(BeEmpty())
	},
		Entry("one without tolerations", true, DaemonSet("agent")),
		Entry("one of another API group", true, DaemonSet("agent", ToleratingEverything), Running(Pod(OwnedBy("apps.kruise.io/v1alpha1", "DaemonSet")))),
		Entry("not one that tolerates it", false, DaemonSet("agent", ToleratingEverything)),
		Entry("not one that selects other nodes", false, DaemonSet("agent", Selecting(corev1.LabelTopologyZone, ZoneB))),
		Entry("not one that another taint keeps off", false, DaemonSet("agent"), func(m *Machine) {
			m.Node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		}),
	)

	DescribeTable("has its cordon lifted though its annotation was wiped, also after a restart", func(copyStored bool) {
		pool, m := Pool("pool", Replicas(0)), NewMachine("pool", "a", Working)
		create(pool, DaemonSet("agent"))
		join(m)
		extended().settle()
		Expect(fresh(m.Node).Spec.Unschedulable).To(BeTrue())
		unannotate(m.Node, marks.ClosedAnnotationKey)
		if !copyStored {
			Expect(kube.DeleteAllOf(ctx, &v1alpha1.NodeRemoval{})).To(Succeed())
		}
		scale(pool, 1)
		extended().settle()
		Expect(closed()).To(BeEmpty())
		Expect(fresh(m.Node).Spec.Unschedulable).To(BeFalse())
	}, Entry("with its copy on record", true), Entry("that came before its copy was stored", false))

	It("follows a DaemonSet that comes and goes, with the same deadline", func() {
		m, agent := NewMachine("pool", "a", Working), DaemonSet("agent")
		create(Pool("pool", Replicas(0), Key(apis.MaxCompletionWaitAnnotationKey, "1h")))
		join(m)
		r := extended().settle()
		create(agent)
		r.after(20 * time.Minute)
		Expect(fresh(m.Node).Spec.Unschedulable).To(BeTrue())
		remove(agent)
		r.after(20 * time.Minute)
		Expect(fresh(m.Node).Spec).To(And(HaveField("Unschedulable", false), HaveField("Taints", ConsistOf(HaveField("Effect", corev1.TaintEffectNoSchedule)))))
		r.after(20 * time.Minute)
		Expect(deleted()).To(ConsistOf("a"))
	})

	It("never lifts a user's cordon, and neither does cleanup, which lifts ours", func() {
		pool, theirs, ours := Pool("pool", Replicas(0)), NewMachine("pool", "theirs", Working), NewMachine("pool", "ours", Working)
		theirs.Node.Spec.Unschedulable = true
		create(pool, DaemonSet("agent"))
		join(theirs, ours)
		extended().settle()
		Expect(fresh(ours.Node).Spec.Unschedulable).To(BeTrue())
		newShell().out("cleanup --timeout=1ms")
		Expect(closed()).To(ConsistOf("theirs"))
		Expect(fresh(ours.Node).Annotations).To(BeEmpty())
		extended().settle()
		scale(pool, 2)
		extended().settle()
		Expect(closed()).To(ConsistOf("theirs"))
	})

	It("does not rank it as out of service for our own cordon", func() {
		busy := NewMachine("pool", "busy", Busy)
		create(Pool("pool", Replicas(1)), DaemonSet("agent"))
		join(NewMachine("pool", "job", Working), busy)
		r := extended().settle()
		Expect(nodes()).To(ContainElement(HaveField("Spec.Unschedulable", true)))
		finish(busy.Pods[0])
		r.settle()
		Expect(deleted()).To(ConsistOf("busy"))
		Expect(closed()).To(BeEmpty())
	})

	It("waits until it is initialized, though its group is closed", func() {
		booting := member("booting")
		delete(booting.Node.Labels, v1.NodeInitializedLabelKey)
		create(Pool("pool", ByRack, Replicas(0)))
		join(member("job", Working), booting)
		r := extended().settle()
		Expect(closed()).To(ConsistOf("job"))
		patch(booting.Node, `{"metadata":{"labels":{%q:"true"}}}`, v1.NodeInitializedLabelKey)
		r.settle()
		Expect(closed()).To(ConsistOf("job", "booting"))
	})
})

var _ = Describe("A closed node", func() {
	const hostname, zone = corev1.LabelHostname, corev1.LabelTopologyZone
	static, dynamic := Replicas(1), ConsolidateAfter("Never")
	full := traits{using("4")}
	var pool *v1.NodePool
	var waiting *Machine

	// Node a is closed behind a job, in zone b. The other one is open, in zone a.
	closeOne := func(kind PoolOption, other traits) rig {
		pool = Pool("pool", kind, Key(apis.MaxCompletionWaitAnnotationKey, "1h"))
		waiting = NewMachine("pool", "a", Drifted, Priority(1), Zone(ZoneB), Running(Pod(OnCompletion, OfJob, App("run"))))
		create(pool)
		join(waiting, NewMachine("pool", "other", other...))
		r := extended()
		for _, m := range pods() {
			Expect(part[*informer.PodController](r).Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&m)})).Error().NotTo(HaveOccurred())
		}
		r.settle()
		Expect(closed()).To(ConsistOf("a"))
		return r
	}
	pending := func(options ...PodOption) *corev1.Pod {
		pod := Pod(append(options, Named("pending"), Unschedulable)...)
		create(pod)
		return pod
	}
	spreadOver := func(key string) PodOption { return Spread("web", key, corev1.NodeInclusionPolicyIgnore) }

	DescribeTable("reopens, and then closes with the same deadline, for a pending pod", func(kind PoolOption, other traits, options ...PodOption) {
		r := closeOne(kind, other)
		pod := pending(options...)
		r.after(time.Minute)
		Expect(closed()).To(BeEmpty())
		Expect(published(apis.EventReopened)).To(ContainElement(HavePrefix("Node/a: Reopened for pod default/pending")))
		remove(pod)
		r.after(time.Second)
		Expect(closed()).To(ConsistOf("a"))
		clock.SetTime(Now.Add(time.Hour - time.Second))
		Expect(started()).To(BeEmpty())
		clock.Step(time.Second)
		Expect(started()).To(ConsistOf("a"))
	},
		Entry("that must share the job's node", dynamic, full, Beside("run", hostname)),
		Entry("that must share the job's node, in a static pool", static, full, Beside("run", hostname)),
		Entry("that must share the job's zone", static, traits{Busy}, Beside("run", zone)),
		Entry("whose local volume is on the node", dynamic, traits{Busy}, volumeOn("a")),
		Entry("that names the node", dynamic, full, Selecting(hostname, "a")),
		Entry("whose zone spread needs the node", static, traits{Running(Pod(App("web")))}, spreadOver(zone)),
		Entry("whose hostname spread needs the node", static, traits{Running(Pod(App("web")))}, spreadOver(hostname)),
		Entry("of the job's owner that fits nowhere else", static, full, OfJob),
	)

	DescribeTable("stays closed for a pending pod", func(kind PoolOption, other traits, options ...PodOption) {
		r := closeOne(kind, other)
		pending(options...)
		r.after(time.Minute)
		Expect(closed()).To(ConsistOf("a"))
	},
		Entry("that only waits for room in a pool that cannot grow", static, full),
		Entry("that has a spread, but only waits for room", static, full, spreadOver(zone)),
		Entry("of the job's owner for which a node can be launched", dynamic, full, OfJob),
		Entry("whose local volume is on another node", dynamic, full, volumeOn("other")),
		Entry("that is too large for it", static, full, OfJob, CPU("4")),
		Entry("that it would not help", static, traits{Busy}, Beside("nothing", hostname)),
	)

	It("closes again when the pod does not take its chance, and gives it another later", func() {
		r := closeOne(dynamic, full)
		pending(Beside("run", hostname))
		r.after(time.Second)
		Expect(closed()).To(BeEmpty())
		r.after(time.Minute)
		Expect(closed()).To(ConsistOf("a"))
		r.after(time.Minute)
		Expect(closed()).To(BeEmpty())
	})

	It("reopens for a peer of the job that its group waits for", func() {
		create(Pool("pool", ByRack, Replicas(0)))
		join(member("job", Running(Pod(OnCompletion, OfJob, CPU("4")))), member("free"))
		r := extended().settle()
		pending(OfJob, CPU("4"))
		r.after(time.Minute)
		Expect(closed()).To(ConsistOf("job"))
	})
})

var _ = DescribeTable("A pod whose spread honours taints gets its node in another zone, though a sibling's node is tainted as", func(key string) {
	create(Pool("pool", Require(corev1.LabelTopologyZone, ZoneA, ZoneB)))
	sibling := NewMachine("pool", "a", Running(Pod(App("web"))))
	sibling.Node.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectPreferNoSchedule}}
	join(sibling, NewMachine("pool", "roomy"))
	create(Pod(Named("pending"), Unschedulable, Spread("web", corev1.LabelTopologyZone, corev1.NodeInclusionPolicyHonor)))
	Expect(extended().launches()).To(Equal(1))
	Expect(launched()[0].Spec.Requirements).To(ContainElement(HaveField("Values", ConsistOf(ZoneB))))
}, Entry("steered", apis.AwaitingCompletionTaintKey), Entry("drifted", apis.DriftedTaintKey))

var _ = It("Steering simulates under core's --min-values-policy", func() {
	coreoptions.FromContext(ctx).MinValuesPolicy = coreoptions.MinValuesPolicyBestEffort
	pool := Pool("pool", Require(corev1.LabelInstanceTypeStable, Small, "retired"))
	pool.Spec.Template.Spec.Requirements[2].MinValues = new(2)
	create(pool)
	join(Alike(2, "pool", "n", Working)...)
	extended().complete()
	Expect(tainted(inventory.Steered)).To(HaveLen(1))
	Expect(published(events.NoCompatibleInstanceTypes)).To(BeEmpty())
})

// volumeOn gives the pod a claim that is bound to a local volume.
func volumeOn(host string) PodOption {
	return func(pod *corev1.Pod) {
		size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "local"}, Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: modes, PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/scratch"}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{host}}},
			}}}},
		}}
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "local"}, Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: volume.Name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
		}}
		create(volume, claim)
		DeferCleanup(remove, claim, volume)
		pod.Spec.Volumes = []corev1.Volume{{Name: "local", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}}}
	}
}
