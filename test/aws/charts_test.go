package aws

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
)

const namespace = "kube-system"

// chartVariables are those to which the provider's chart gives a value.
var chartVariables map[string]string

func helm(args ...string) {
	GinkgoHelper()
	program, err := tools.EnsureHelm(ctx, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	output, err := exec.CommandContext(ctx, program, append(args, "--namespace="+namespace, "--kubeconfig="+local.Kubeconfig())...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
}

// installCharts gives the cluster the provider's CRDs in place of core's own. The local cluster runs no container, so the
// controller is to run beside it, with the variables of the chart's Deployment and nothing but its ServiceAccount's token.
func installCharts() {
	GinkgoHelper()
	kubectl("delete crds --all")
	helm("install", "karpenter-crd", filepath.Join(providerCharts, "karpenter-crd"))
	helm("install", "karpenter", filepath.Join(providerCharts, "karpenter"), "--set=replicas=0", "--set-json=settings="+providerSettings())
	kubectl("wait crds --all --for=condition=Established")
	chartVariables = readVariables()

	local.ControllerKubeconfig = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(local.WriteKubeconfigOf(ctx, namespace, "karpenter", local.ControllerKubeconfig)).To(Succeed())
	refusal, _ := local.Kubectl(ctx, nil, "get", "secrets", "--kubeconfig="+local.ControllerKubeconfig)
	Expect(refusal).To(ContainSubstring(`User "system:serviceaccount:kube-system:karpenter" cannot list`))
}

func providerSettings() string {
	return string(lo.Must(json.Marshal(map[string]any{
		"clusterName": clusterName, "clusterEndpoint": lo.Must(local.RESTConfig()).Host, "interruptionQueue": clusterName,
		// The provider then takes its on-demand prices from the list that it was built with.
		"isolatedVPC":  true,
		"featureGates": map[string]bool{"staticCapacity": true, "reservedCapacity": false},
	})))
}

// installAddons installs our chart for the rest of the spec.
func installAddons(values ...string) {
	GinkgoHelper()
	helm(append([]string{"install", "scaledown", "../../charts/scaledown-addons"}, values...)...)
	DeferCleanup(func() {
		// Without this, a controller that is still running would log that its rights have gone.
		Expect(local.KillController()).To(Succeed())
		helm("uninstall", "scaledown")
	})
}

func readVariables() map[string]string {
	GinkgoHelper()
	deployment := &appsv1.Deployment{}
	Expect(kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "karpenter"}, deployment)).To(Succeed())
	return lo.FilterSliceToMap(deployment.Spec.Template.Spec.Containers[0].Env, func(v corev1.EnvVar) (string, string, bool) {
		return v.Name, v.Value, v.ValueFrom == nil
	})
}

// sdkVariables send all calls to the mock. Without a region and keys, the SDK would ask the metadata address for them.
func sdkVariables() map[string]string {
	return map[string]string{
		"AWS_REGION": region, "AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": accessKey, "AWS_ENDPOINT_URL": ec2.endpoint,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_EC2_METADATA_SERVICE_ENDPOINT": ec2.endpoint,
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
}
