package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/karpenter-scaledown/scaledown/internal/sim/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const kueue, jobSets, leaderWorkerSets = "kueue", "jobset", "lws"

// The three have these settings in common. With the metrics off, they listen only where this says.
const commonSettings = `
kind: Configuration
health: {healthProbeBindAddress: "%[1]s:%[2]d"}
webhook: {host: %[1]s, port: %[3]d, certDir: %[4]q}
metrics: {bindAddress: "0"}
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
`

var ownSettings = map[string]string{
	jobSets:          "apiVersion: config.jobset.x-k8s.io/v1alpha1",
	leaderWorkerSets: "apiVersion: config.lws.x-k8s.io/v1alpha1",
	// The visibility server would listen on every interface, and the other gate is off as docs/protect-jobs.md asks. The
	// timeouts outlast any spec, so that no gang gets out of a deadlock by being requeued.
	kueue: `apiVersion: config.kueue.x-k8s.io/v1beta2
featureGates: {VisibilityOnDemand: false, TASReplaceNodeOnNodeTaints: false}
integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset, pod]}
waitForPodsReady: {timeout: 30m, recoveryTimeout: 30m, blockAdmission: true}`,
}

// startWorkloadControllers runs them beside Karpenter, with their own CRDs and webhooks, for the rest of the spec.
func startWorkloadControllers(names ...string) {
	GinkgoHelper()
	var workloads []tools.Workload
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, name := range names {
		w, err := tools.EnsureWorkload(ctx, name, filepath.Join(bin, "karpenter-kwok"), GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		installed, err := envtest.InstallCRDs(lo.Must(local.RESTConfig()), envtest.CRDInstallOptions{
			Paths: []string{w.CRDs}, ErrorIfPathMissing: true, MaxTime: time.Minute,
		})
		Expect(err).NotTo(HaveOccurred())
		workloads, crds = append(workloads, w), append(crds, installed...)
	}
	DeferCleanup(stopWorkloadControllers, names, crds)
	for _, w := range workloads {
		startWithWebhooks(w)
	}
}

func startWithWebhooks(w tools.Workload) {
	GinkgoHelper()
	folder := GinkgoT().TempDir()
	manifests, settings := filepath.Join(folder, "webhooks.yaml"), filepath.Join(folder, "settings.yaml")
	Expect(local.Kubectl(ctx, nil, "kustomize", w.Webhooks, "--output="+manifests)).Error().NotTo(HaveOccurred())
	var hooks *envtest.WebhookInstallOptions
	Expect(local.StartGuest(ctx, cluster.Guest{Name: w.Name, Path: w.Path, Configure: func(host string, health, webhook int) (args, env []string, err error) {
		hooks = &envtest.WebhookInstallOptions{Paths: []string{manifests}, LocalServingHost: host, LocalServingPort: webhook, MaxTime: time.Minute}
		DeferCleanup(hooks.Cleanup)
		if err := hooks.PrepWithoutInstalling(); err != nil {
			return nil, nil, err
		}
		text := ownSettings[w.Name] + fmt.Sprintf(commonSettings, host, health, webhook, hooks.LocalServingCertDir)
		return []string{"--config=" + settings}, []string{"CERT_DIR=" + hooks.LocalServingCertDir}, os.WriteFile(settings, []byte(text), 0o600)
	}})).To(Succeed())
	Expect(hooks.Install(lo.Must(local.RESTConfig()))).To(Succeed())
	// A controller may be ready before its webhooks are, and the API server takes a moment to learn of them. Each
	// sample comes back with a default that only the webhook sets.
	probe := webhookProbes[w.Name]
	Eventually(func() (any, error) {
		sample := probe.sample()
		err := kube.Create(ctx, sample, client.DryRunAll)
		return sample, err
	}).Should(WithTransform(asJSON, ContainSubstring(probe.defaulted)))
}

var webhookProbes = map[string]struct {
	sample    func() client.Object
	defaulted string
}{
	kueue:            {func() client.Object { return queuedJob("probe").objects[0] }, `"suspend":true`},
	jobSets:          {func() client.Object { return jobSet("probe").objects[0] }, `"completionMode":"Indexed"`},
	leaderWorkerSets: {func() client.Object { return leaderWorkerSet("probe").objects[0] }, `"subdomainPolicy":"Shared"`},
}

// stopWorkloadControllers leaves only the CRDs, and the pods for the suite to wipe.
func stopWorkloadControllers(names []string, crds []*apiextensionsv1.CustomResourceDefinition) {
	Expect(local.KillGuests()).To(Succeed())
	failed := CurrentSpecReport().Failed()
	if failed {
		kinds := lo.Map(crds, func(crd *apiextensionsv1.CustomResourceDefinition, _ int) string { return crd.Name })
		state, _ := local.Kubectl(ctx, nil, "get", strings.Join(append(kinds, "statefulsets", "jobs", "pods"), ","), "-o", "wide")
		GinkgoWriter.Println(state)
	}
	for _, name := range names {
		// A controller that was never started has no log.
		if log, err := os.ReadFile(local.GuestLog(name)); err == nil {
			if failed {
				GinkgoWriter.Printf("The log of %s:\n%s\n", name, log)
			}
			Expect(os.Remove(local.GuestLog(name))).To(Succeed())
		}
	}
	lists := []client.ObjectList{&admissionv1.MutatingWebhookConfigurationList{}, &admissionv1.ValidatingWebhookConfigurationList{}}
	for _, crd := range crds {
		stored, _ := lo.Find(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: stored.Name, Kind: crd.Spec.Names.ListKind})
		lists = append(lists, list)
	}
	// The API server still calls the webhooks for a moment.
	Eventually(func() error { return WipeKinds(ctx, kube, append(lists, &appsv1.StatefulSetList{})...) }).Should(Succeed())
}
