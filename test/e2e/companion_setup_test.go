package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/sim/tools"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// companionProcess is the binary with the arguments of the chart's Deployment, and nothing but its ServiceAccount's token.
type companionProcess struct{ args []string }

func renderTemplate(template string, values ...string) string {
	GinkgoHelper()
	args := []string{
		"template", "companion", "../../charts/scaledown-companion", "--namespace=kube-system", "--show-only=templates/" + template,
		"--kube-version=" + tools.KubernetesVersion, "--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy",
	}
	return outputOf(ctx, lo.Must(tools.EnsureHelm(ctx, GinkgoWriter)), append(args, lo.Map(values, func(v string, _ int) string { return "--set=" + v })...)...)
}

func applyTemplate(template string, values ...string) {
	GinkgoHelper()
	output, err := local.Kubectl(ctx, strings.NewReader(renderTemplate(template, values...)), "apply", "--filename=-")
	Expect(err).NotTo(HaveOccurred(), output)
}

func companionLog() string { return string(lo.Must(os.ReadFile(local.CompanionLog()))) }

// installCompanion puts the companion beside the Karpenter that is running.
func installCompanion(values ...string) companionProcess {
	GinkgoHelper()
	applyTemplate("rbac.yaml", values...)
	local.CompanionPath, local.CompanionKubeconfig = filepath.Join(bin, "scaledown-companion"), filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(local.WriteKubeconfigOf(ctx, "kube-system", "companion", local.CompanionKubeconfig)).To(Succeed())

	var chart appsv1.Deployment
	Expect(yaml.Unmarshal([]byte(renderTemplate("deployment.yaml", values...)), &chart)).To(Succeed())
	// The cluster gives it addresses on loopback.
	c := companionProcess{args: slices.DeleteFunc(chart.Spec.Template.Spec.Containers[0].Args, func(arg string) bool { return strings.Contains(arg, "-bind-address") })}
	DeferCleanup(func() {
		c.kill()
		kubectl("delete lease scaledown-companion --namespace=kube-system --ignore-not-found")
		kubectl("delete lease karpenter-scaledown-companion --namespace=kube-system --ignore-not-found")
		logged := companionLog()
		local.CompanionKubeconfig = ""
		Expect(os.Truncate(local.CompanionLog(), 0)).To(Succeed())
		GinkgoWriter.Println(logged)
		Expect(logged).NotTo(ContainSubstring("system:serviceaccount"), "the chart lacks a right")
	})
	c.start()
	return c
}

func (c companionProcess) start() {
	GinkgoHelper()
	Expect(local.StartCompanion(ctx, c.args...)).To(Succeed())
}

func (companionProcess) kill() {
	GinkgoHelper()
	Expect(local.KillCompanion()).To(Succeed())
}

func heldNodes() []string {
	GinkgoHelper()
	list := &corev1.NodeList{}
	Expect(kube.List(ctx, list)).To(Succeed())
	return lo.FilterMap(list.Items, func(node corev1.Node, _ int) (string, bool) { return node.Name, marks.Held(&node) })
}

var beStamped = Satisfy(func(pod corev1.Pod) bool { return marks.Held(&pod) })

// startStampedJob waits for the stamp, as the gap before it is not what a spec is about.
func startStampedJob(options ...PodOption) job {
	GinkgoHelper()
	j := startJob(options...)
	Eventually(j.pods).Should(ConsistOf(beStamped))
	return j
}

// refuseNodeWrites does as a managed service, whose admission policy overrules the companion's rights.
func refuseNodeWrites() {
	GinkgoHelper()
	name := metav1.ObjectMeta{Name: "managed-nodes"}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes", "nodes/status"}},
		}}}},
		Validations: []admissionv1.Validation{{Expression: "!request.userInfo.username.endsWith(':companion')", Message: "the nodes are managed"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	create(policy, binding)
	DeferCleanup(func() { kubectl("delete validatingadmissionpolicies,validatingadmissionpolicybindings %s", name.Name) })
}
