package keys_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
)

var _ = Describe("A priority", func() {
	read := func(value string) keys.Node {
		return keys.Reader{}.Node(map[string]string{"karpenter.sh/deprovisioning-priority": value})
	}

	DescribeTable("is read as people type it",
		func(value string, want int) {
			Expect(read(value)).To(Equal(keys.Node{HasPriority: true, Priority: int32(want)}))
		},
		Entry(nil, "100", 100),
		Entry(nil, " +7\n", 7),
		Entry(nil, "-5", -5),
		Entry(nil, "010", 10),
		Entry(nil, "2147483647", 2147483647),
		Entry(nil, "-2147483648", -2147483648),
	)

	DescribeTable("counts as 0, with one problem, when it is unusable",
		func(value string) {
			Expect(read(value).Priority).To(BeZero())
			Expect(read(value).Problems).To(ConsistOf(HaveField("Value", value)))
		},
		Entry(nil, "high"), Entry(nil, "1.5"), Entry(nil, ""), Entry(nil, strings.Repeat("9", 40)),
		Entry(nil, "2147483648"), Entry(nil, "++1"), Entry(nil, "+-1"), Entry(nil, "0x10"), Entry(nil, "1_000"),
	)

	It("is quoted beside a good one", func() {
		Expect(read("high").Problems[0].String()).To(Equal(`karpenter.sh/deprovisioning-priority is "high", but must be ` +
			`a whole number from -2147483648 to 2147483647, such as "100"; it counts as 0`))
	})

	It("is quoted briefly and without control characters", func() {
		message := read("\x1b[2J" + strings.Repeat("x", 5000)).Problems[0].String()
		Expect(message).To(ContainSubstring(`"\x1b[2Jxxx`))
		Expect(len(message)).To(BeNumerically("<", 256))
	})
})
