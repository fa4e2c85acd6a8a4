package e2e

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/sim/compare"
)

var _ = Describe("A comparison", func() {
	const scenario = `version: 1
controllerFlags: [--max-scale-down-parallelism=5]
nodeBootDelay: 4s
manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: batch}
    spec:
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
steps:
  - measure: start
  - jobs: {trace: jobs.csv}
  - expect: {within: 150s, jobsSucceeded: {count: 2}}
`

	It("plays one trace on stock and on the extension, and measures both", func(ctx context.Context) {
		folder := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(folder, "s.yaml"), []byte(scenario), 0o600)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(folder, "jobs.csv"), []byte("arrival,duration,cpu\n0,3,3\n0,3,3\n"), 0o600)).To(Succeed())
		play := exec.CommandContext(ctx, filepath.Join(bin, "scaledown-sim"), "run", "s.yaml", "--compare", "--json=r.json", "--html=r.html")
		play.Dir = folder
		output, err := play.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(output))

		var result compare.Result
		Expect(json.Unmarshal(lo.Must(os.ReadFile(filepath.Join(folder, "r.json"))), &result)).To(Succeed())
		Expect([]compare.Outcome{result.Stock, result.Scaledown}).To(HaveEach(And(
			HaveField("Unmet", BeEmpty()),
			HaveField("NodesLaunched", BeNumerically(">=", 2)),
			HaveField("PodWait.Pods", 2),
			HaveField("PodWait.P50Seconds", BeNumerically(">", 4)),
			HaveField("FloorNodeHours", BeNumerically(">", 0)),
			HaveField("Cost", BeNumerically(">", 0)),
			HaveField("Controller.MemoryBytes", BeNumerically(">", 0)),
			HaveField("Controller.APIWrites", BeNumerically(">", 0)),
		)), string(output))
		Expect(os.ReadFile(filepath.Join(folder, "r.html"))).To(ContainSubstring("<svg"))
	})
})
