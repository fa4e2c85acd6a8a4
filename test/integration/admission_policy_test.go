package integration

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	coreapis "sigs.k8s.io/karpenter/pkg/apis"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// These specs have an API server of their own, so that the policy stamps no other spec's pods. No companion runs.
var _ = Describe("With the companion's chart and its admission policy installed, the API server", Ordered, ContinueOnFailure, func() {
	const restricted = "restricted"
	var (
		server     client.Client
		kubeconfig string
	)

	helm := func(ctx context.Context, args ...string) {
		GinkgoHelper()
		args = append(args, "--namespace="+restricted, "--kubeconfig="+kubeconfig)
		output, err := exec.CommandContext(ctx, lo.Must(tools.EnsureHelm(ctx, GinkgoWriter)), args...).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))
	}
	job := func() *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "job", Namespace: "default", Annotations: map[string]string{apis.SafeToEvictAnnotationKey: apis.OnCompletion}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "job"}}},
		}
	}
	admitted := func(pod *corev1.Pod) *corev1.Pod {
		GinkgoHelper()
		pod = pod.DeepCopy()
		Expect(server.Create(ctx, pod, client.DryRunAll)).To(Succeed())
		return pod
	}
	stampsAJob := func() bool { return marks.Held(admitted(job())) }

	BeforeAll(func(ctx context.Context) {
		paths := lo.Must(tools.Ensure(ctx, GinkgoWriter))
		env := &envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: 3 * time.Minute, ControlPlaneStopTimeout: time.Minute}
		env.CRDs = coreapis.CRDs
		env.ControlPlane.Etcd = &envtest.Etcd{Path: paths.Etcd}
		env.ControlPlane.GetAPIServer().Path = paths.KubeAPIServer
		env.ControlPlane.GetAPIServer().Configure().Set("bind-address", "127.0.0.1").
			// Kubernetes 1.36 needs neither.
			Set("feature-gates", "MutatingAdmissionPolicy=true").Set("runtime-config", "admissionregistration.k8s.io/v1beta1=true")
		config, err := env.Start()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(env.Stop)
		config.QPS = -1
		server, kubeconfig = lo.Must(client.New(config, client.Options{})), filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		Expect(os.WriteFile(kubeconfig, env.KubeConfig, 0o600)).To(Succeed())

		Expect(server.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: restricted, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
		}})).To(Succeed())
		Expect(server.Create(ctx, Pool("plain"))).To(Succeed())
		Expect(stampsAJob()).To(BeFalse())
		helm(ctx, "install", "companion", "../../charts/scaledown-companion", "--set=onCompletion=true")
		Eventually(stampsAJob).Should(BeTrue())
	})

	// withPool adds a pool until the spec ends. The one that is always there has no key.
	withPool := func(options ...PoolOption) *v1.NodePool {
		pool := Pool("ci", options...)
		Expect(server.Create(ctx, pool)).To(Succeed())
		DeferCleanup(func() { Expect(server.Delete(ctx, pool)).To(Succeed()) })
		return pool
	}
	stamps := func(options ...PodOption) bool { return marks.Held(admitted(Pod(append(options, Named("job"))...))) }

	DescribeTable("stamps the pods that their own keys protect, as the companion would", func(ctx context.Context, honor bool) {
		reader := keys.Reader{Stock: true, HonorAutoscaler: honor, Companion: keys.Companion{Runs: true, OnCompletion: true}}
		helm(ctx, "upgrade", "companion", "../../charts/scaledown-companion", "--reuse-values", fmt.Sprint("--set=honorClusterAutoscalerAnnotations=", honor))
		Eventually(stamps).WithArguments(Annotated(apis.AutoscalerSafeToEvictAnnotationKey, "false")).Should(Equal(honor))
		annotations := []map[string]string{nil, {"other": apis.OnCompletion}}
		for _, value := range []string{"on-completion", " On-Completion\n", "+on-completion", "++on-completion", "true", "\u00a0TRUE", "+true", "++true", "false", "+False ", "oncompletion", ""} {
			annotations = append(annotations,
				map[string]string{apis.SafeToEvictAnnotationKey: value},
				map[string]string{apis.AutoscalerSafeToEvictAnnotationKey: value},
				map[string]string{apis.SafeToEvictAnnotationKey: value, apis.AutoscalerDaemonSetPodAnnotationKey: "true"},
				map[string]string{apis.AutoscalerSafeToEvictAnnotationKey: "false", apis.AutoscalerDaemonSetPodAnnotationKey: value},
				map[string]string{apis.SafeToEvictAnnotationKey: value, apis.AutoscalerSafeToEvictAnnotationKey: apis.OnCompletion},
				map[string]string{apis.SafeToEvictAnnotationKey: apis.OnCompletion, apis.AutoscalerSafeToEvictAnnotationKey: value})
		}
		owner := func(apiVersion, kind string) metav1.OwnerReference {
			return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: "owner", UID: "owner"}
		}
		owners := [][]metav1.OwnerReference{
			nil, {owner("batch/v1", "Job")}, {owner("apps/v1", "DaemonSet")}, {owner("apps.kruise.io/v1alpha1", "DaemonSet")},
			{owner("v1", "Node")}, {owner("example.com/v1", "Node")},
		}
		for _, pair := range lo.CrossJoin2(annotations, owners) {
			pod := job()
			pod.Annotations, pod.OwnerReferences = pair.Unpack()
			want, got := pod.DeepCopy(), admitted(pod)
			if asks := reader.Pod(pod); asks.OnCompletion(keys.Pool{}) || asks.DoNotDisruptKey != "" {
				marks.Hold(want)
			}
			Expect(got.Annotations).To(Equal(want.Annotations), "for %q and the owners %v", pod.Annotations, pod.OwnerReferences)
			marks.Release(got)
			Expect(got.Annotations).To(Equal(pod.Annotations))
		}
	}, Entry("without the autoscaler's", false), Entry("with them", true))

	DescribeTable("stamps the pods that a pool's key covers, as the companion would", func(value string) {
		pool := keys.Reader{}.Pool(withPool(Key(apis.JobsRunToCompletionAnnotationKey, value)).Annotations)
		Eventually(func(g Gomega) {
			for _, pod := range []*corev1.Pod{Pod(), Pod(OfJob), Pod(RestartingNever), Pod(OwnedBy("example.com/v1", "Job")), Pod(Daemon, RestartingNever)} {
				pod.Name = "job"
				g.Expect(marks.Held(admitted(pod))).To(Equal(keys.Reader{}.Pod(pod).OnCompletion(pool)), "for %v", pod.OwnerReferences)
			}
		}).Should(Succeed())
	}, Entry(nil, "true"), Entry(nil, " Any-Owner"), Entry(nil, "+TRUE"), Entry(nil, "ture"), Entry(nil, "false"))

	It("spares a Job's pod that cannot run in the pool with the key", func() {
		withPool(Key(apis.JobsRunToCompletionAnnotationKey, "true"), func(pool *v1.NodePool) {
			pool.Spec.Template.Labels = map[string]string{"team": "ci"}
			pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "ci", Effect: corev1.TaintEffectNoSchedule}}
		})
		tolerating := PodOption(func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: "ci", Operator: corev1.TolerationOpExists}}
		})
		Eventually(func() bool { return stamps(OfJob, tolerating) }).Should(BeTrue())
		for _, fitting := range []PodOption{ToleratingEverything, Selecting("team", "ci"), Selecting(v1.NodePoolLabelKey, "ci"), Selecting("zone", "a")} {
			Expect(stamps(OfJob, tolerating, fitting)).To(BeTrue())
		}
		Expect(stamps(OfJob)).To(BeFalse())
		Expect(stamps(OnCompletion, Selecting(v1.NodePoolLabelKey, "ci"))).To(BeTrue(), "a webhook may yet add the toleration")
		Expect(stamps(OfJob, tolerating, Selecting("team", "web"))).To(BeFalse())
		Expect(stamps(OfJob, tolerating, Selecting(v1.NodePoolLabelKey, "plain"))).To(BeFalse())
	})

	It("stamps nothing for a pool that the extension has taken over, and goes on for the others", func() {
		pool := withPool(Key(apis.JobsRunToCompletionAnnotationKey, "true"))
		inPool := func() []bool {
			return []bool{stamps(OfJob), stamps(OnCompletion, Selecting(v1.NodePoolLabelKey, "ci"))}
		}
		Eventually(inPool).Should(HaveEach(BeTrue()))
		pool.Status.Conditions = []status.Condition{{
			Type: apis.ConditionTypeScaleDownController, Status: metav1.ConditionTrue, Reason: string(apis.ReasonExtension),
			ObservedGeneration: pool.Generation, LastTransitionTime: metav1.Now(),
		}}
		Expect(server.Status().Update(ctx, pool)).To(Succeed())
		Eventually(inPool).Should(HaveEach(BeFalse()))
		Expect(stampsAJob()).To(BeTrue())

		By("stamping again once no extension follows the pool's spec")
		Budget("7")(pool)
		Expect(server.Update(ctx, pool)).To(Succeed())
		Eventually(inPool).Should(HaveEach(BeTrue()))
	})

	DescribeTable("treats a user's own do-not-disrupt as the companion would", func(value string) {
		pod := job()
		pod.Annotations[v1.DoNotDisruptAnnotationKey] = value
		got := admitted(pod)
		marks.Hold(pod)
		Expect(got.Annotations).To(Equal(pod.Annotations))
	}, Entry(nil, "true"), Entry(nil, "1h30.5µs"), Entry(nil, ""))

	It("leaves a value that it cannot record to the companion", func() {
		Expect(stamps(OnCompletion, Annotated(v1.DoNotDisruptAnnotationKey, `"`))).To(BeFalse())
	})

	It("admits a pod without the stamp if its annotations have no room for one", func() {
		stamped := job()
		stamped.Annotations["filler"] = "é"
		marks.Hold(stamped)
		used := lo.Sum(lo.MapToSlice(stamped.Annotations, func(key, value string) int { return len(key) + len(value) }))
		stamped.Annotations["filler"] += strings.Repeat("x", apivalidation.TotalAnnotationSizeLimitB-used)
		pod := stamped.DeepCopy()
		marks.Release(pod)
		Expect(maps.Equal(admitted(pod).Annotations, stamped.Annotations)).To(BeTrue(), "the stamp just fits")
		pod.Annotations["filler"] += "x"
		Expect(maps.Equal(admitted(pod).Annotations, pod.Annotations)).To(BeTrue(), "the stamp is one byte too long")
	})

	It("does not put back a stamp that was lifted", func() {
		pod := job()
		pod.Name = "lifted"
		Expect(server.Create(ctx, pod)).To(Succeed())
		Expect(marks.Release(pod)).To(BeTrue())
		Expect(server.Update(ctx, pod)).To(Succeed())
		Expect(pod.Annotations).To(Equal(job().Annotations))
	})

	It("admits the companion's pods under the restricted Pod Security Standard", func() {
		var deployment appsv1.Deployment
		Expect(server.Get(ctx, client.ObjectKey{Namespace: restricted, Name: "companion"}, &deployment)).To(Succeed())
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: restricted, Name: "companion"}, Spec: deployment.Spec.Template.Spec}
		admitted(pod)
		pod.Spec.SecurityContext = nil
		Expect(server.Create(ctx, pod, client.DryRunAll)).To(MatchError(ContainSubstring("violates PodSecurity")))
	})

	It("stamps no more pods once onCompletion is switched off, and still lets the companion lift what it wrote", func() {
		helm(ctx, "upgrade", "companion", "../../charts/scaledown-companion", "--reuse-values", "--set=onCompletion=false,nodeConditions=false")
		Eventually(stampsAJob).Should(BeFalse())
		for _, target := range []authorizationv1.ResourceAttributes{{Resource: "pods"}, {Resource: "nodes"}, {Resource: "nodes", Subresource: "status"}} {
			target.Verb = "patch"
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: "system:serviceaccount:" + restricted + ":companion", ResourceAttributes: &target,
			}}
			Expect(server.Create(ctx, review)).To(Succeed())
			Expect(review.Status.Allowed).To(BeTrue(), "%v", target)
		}
	})
})
