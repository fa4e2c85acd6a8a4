package aws

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const electionLease = "karpenter-leader-election"

// startExtension installs our chart with its defaults, and starts the provider with the extension.
func startExtension(settings ...string) {
	GinkgoHelper()
	installAddons()
	start(extended, settings...)
}

// start runs a build of the provider. The settings are variables, as NAME=value, since that is how its chart passes flags.
func start(program string, settings ...string) {
	GinkgoHelper()
	variables := lo.MapToSlice(lo.Assign(chartVariables, sdkVariables()), func(name, value string) string { return name + "=" + value })
	local.ControllerPath, local.ControllerEnv = program, slices.Concat(variables, settings)
	restart()
}

// restart starts the last program again, and waits until it leads and has resolved the EC2NodeClass.
func restart() {
	GinkgoHelper()
	before := leader()
	// These flags take back the local cluster's defaults, which would override the chart.
	Expect(local.StartController(ctx,
		"--feature-gates="+chartVariables["FEATURE_GATES"], "--disable-leader-election=false", "--leader-election-namespace="+namespace,
	)).To(Succeed())
	Eventually(leader).ShouldNot(BeElementOf("", before))
	expectImageResolved()
}

// kill is kill -9.
func kill() {
	GinkgoHelper()
	Expect(local.KillController()).To(Succeed())
}

func crash() {
	GinkgoHelper()
	By("killing the controller, and starting it again")
	kill()
	restart()
}

func leader() string {
	GinkgoHelper()
	lease := &coordinationv1.Lease{}
	Expect(client.IgnoreNotFound(kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: electionLease}, lease))).To(Succeed())
	return lo.FromPtr(lease.Spec.HolderIdentity)
}
