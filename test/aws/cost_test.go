package aws

import (
	"encoding/json"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// These are AWS's hourly prices on demand in the region, which are built into the provider. Moto has none.
const (
	smallPrice = 0.085
	largePrice = 0.192
)

func parsePrice(price string) (float64, error) { return strconv.ParseFloat(price, 64) }

func avoidablePerHour() (float64, error) {
	output, err := local.Kubectl(ctx, nil, "scaledown", "cost", "-o", "json")
	if err != nil {
		return 0, err
	}
	var bill struct{ AvoidablePerHour float64 }
	err = json.Unmarshal([]byte(output), &bill)
	return bill.AvoidablePerHour, err
}

var _ = It("Avoidable cost is the difference of the provider's prices, and is saved once the pod is freed", func() {
	startExtension("AVOIDABLE_COST=true")
	createPool(Require(corev1.LabelInstanceTypeStable, large))
	debug := deploy("debug", 1, Protected)[0]
	old := settled(1)[0]
	editPool(Require(corev1.LabelInstanceTypeStable, small, large), ConsolidateAfter("0s"))
	beTheDifference := BeNumerically("~", largePrice-smallPrice, 1e-6)
	Eventually(avoidablePerHour).Should(beTheDifference)
	Expect(kubectl("scaledown cost --by=owner")).To(ContainSubstring("default/debug"))
	crash()
	Consistently(avoidablePerHour).WithPolling(loopTime / 6).Should(beTheDifference)

	kubectl("annotate pod %s %s-", debug.Name, v1.DoNotDisruptAnnotationKey)
	Eventually(ec2.Terminated).Should(ConsistOf(old))
	settled(1)
	Expect(ec2.Running()).To(ConsistOf(HaveField("Type", small)))
	Expect(recordOf(old).Spec.Cause).To(Equal("Underutilized"))
})
