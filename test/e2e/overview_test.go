package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func avoidableRows(by string) map[string]float64 {
	GinkgoHelper()
	type row struct {
		Name             string
		AvoidablePerHour float64
	}
	var bill struct{ Rows []row }
	Expect(json.Unmarshal([]byte(kubectl("scaledown cost --by=%s -o json", by)), &bill)).To(Succeed())
	return lo.SliceToMap(bill.Rows, func(r row) (string, float64) { return r.Name, r.AvoidablePerHour })
}

// costOfNodes sums the prices that the KWOK provider labels its Nodes with.
func costOfNodes() float64 {
	GinkgoHelper()
	return lo.SumBy(strings.Fields(kubectl(`get nodes -o jsonpath={.items[*].metadata.labels.eks-node-viewer/instance-price}`)), func(price string) float64 {
		return lo.Must(strconv.ParseFloat(price, 64))
	})
}

// expectOverview runs the commands that read, on a pool web with a node that a pod holds.
func expectOverview(controller string, held machine, pod string) {
	GinkgoHelper()
	Eventually(func() string { return kubectl("scaledown status -o json") }).Should(And(ContainSubstring(`"controller": %q`, controller), ContainSubstring(`"name": "web"`)))
	for _, line := range []string{"why -n default", "why pod/" + pod, "plan web"} {
		Expect(kubectl("scaledown %s", line)).To(MatchRegexp(`%s .* DoNotDisruptPod`, held.node))
	}
	finished := newJob(on(held), lasting(2*time.Second))
	create(finished.Job)
	Eventually(finished.status).Should(HaveField("CompletionTime", Not(BeNil())))
	dir := GinkgoT().TempDir()
	kubectl("scaledown trace --dir=%s", dir)
	Expect(os.ReadFile(filepath.Join(dir, "trace.csv"))).To(MatchRegexp(`^arrival,duration,cpu\n0,\d+,0.1\n$`))
	outputOf(ctx, filepath.Join(bin, "scaledown-sim"), "check", filepath.Join(dir, "scenario.yaml"))
}

var _ = Describe("The answers for a whole cluster", func() {
	It("charge a pod for a node, by which the pool's cost falls once it is freed, and show a blocked pool to kubectl wait", func() {
		startKarpenter("--avoidable-cost")
		m := dynamicPool("web", 3)
		debug := place(m[0], Protected, CPU("1"))
		place(m[1], Protected, CPU("2"))
		place(m[2], Protected, CPU("3500m"))
		edit("web", Budget("100%"))
		kubectl("annotate nodeclaim %s %s=1", m[0].claim, apis.DeprovisioningPriorityAnnotationKey)
		expectOverview("extension", m[0], debug.Name)
		Eventually(avoidableRows).WithArguments("owner").Should(And(HaveLen(1), HaveKey("Pod default/"+debug.Name)))
		Eventually(avoidableRows).WithArguments("reason").Should(And(HaveLen(1), HaveKey("DoNotDisruptPod")))

		charged, before := avoidableRows("nodepool")["web"], costOfNodes()
		kubectl("annotate pod %s %s-", debug.Name, v1.DoNotDisruptAnnotationKey)
		settled("web", 2)
		Expect(before - costOfNodes()).To(And(BeNumerically(">", 0), BeNumerically("~", charged, 1e-5)))

		kubectl("annotate nodepool web %s=three", apis.MinNodesAnnotationKey)
		kubectl("wait nodepool web --for=condition=%s --timeout=1m", apis.ConditionTypeScaleDownBlocked)
		kubectl("annotate nodepool web %s-", apis.MinNodesAnnotationKey)
		kubectl("wait nodepool web --for=condition=%s=false --timeout=1m", apis.ConditionTypeScaleDownBlocked)
	})

	It("say what runs on stock and beside the companion, and that neither has prices", Label("companion", "long"), func() {
		startStock()
		m := dynamicPool("web", 1)
		debug := place(m[0], Protected)
		for _, controller := range []string{"stock", "companion"} {
			if controller == "companion" {
				kubectl("delete jobs --all --cascade=foreground")
				installCompanion()
			}
			expectOverview(controller, m[0], debug.Name)
			output, err := local.Kubectl(ctx, nil, "scaledown", "cost")
			Expect(err).To(MatchError(ContainSubstring("exit status 3")))
			Expect(output).To(MatchRegexp(`%s.*needs the extension, with --avoidable-cost`, controller))
		}
	})
})
