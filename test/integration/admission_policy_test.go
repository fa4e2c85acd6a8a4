package integration

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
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
		Expect(stampsAJob()).To(BeFalse())
		helm(ctx, "install", "companion", "../../charts/scaledown-companion", "--set=onCompletion=true,admissionPolicy.enabled=true")
		Eventually(stampsAJob).Should(BeTrue())
	})

	It("stamps the pods that the companion takes for on-completion, as the companion would", func() {
		reader := keys.Reader{Stock: true, Companion: keys.Companion{Runs: true, OnCompletion: true}}
		annotations := []map[string]string{nil, {"other": apis.OnCompletion}}
		for _, value := range []string{"on-completion", " On-Completion\n", "+on-completion", "++on-completion", "true", "\u00a0TRUE", "+true", "++true", "false", "+False ", "oncompletion", ""} {
			annotations = append(annotations,
				map[string]string{apis.SafeToEvictAnnotationKey: value},
				map[string]string{apis.AutoscalerSafeToEvictAnnotationKey: value},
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
			if reader.Pod(pod).OnCompletion(keys.Pool{}) {
				marks.Hold(want)
			}
			Expect(got.Annotations).To(Equal(want.Annotations), "for %q and the owners %v", pod.Annotations, pod.OwnerReferences)
			marks.Release(got)
			Expect(got.Annotations).To(Equal(pod.Annotations))
		}
	})

	DescribeTable("leaves a user's own do-not-disrupt alone", func(value string) {
		pod := job()
		pod.Annotations[v1.DoNotDisruptAnnotationKey] = value
		Expect(admitted(pod).Annotations).To(Equal(pod.Annotations))
	}, Entry(nil, "true"), Entry(nil, "30m"), Entry(nil, ""))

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

	It("stamps no more pods once the policy is switched off", func() {
		helm(ctx, "upgrade", "companion", "../../charts/scaledown-companion", "--reuse-values", "--set=replicas=0,admissionPolicy.enabled=false")
		Eventually(stampsAJob).Should(BeFalse())
	})
})
