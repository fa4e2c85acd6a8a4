package main

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestBench(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Bench")
}

var _ = It("A row gives the third side's figure with its ratio to stock", func() {
	Expect(row{stock: 4, ours: 2, mostAllocated: new(3.0)}.third()).To(Equal("3 (0.75)"))
	Expect(newRow("figure", 4, 2, nil).third()).To(BeEmpty())
})

var _ = DescribeTable("A row judges the unrounded figures",
	func(stock, ours float64, goal *target, want ...string) {
		Expect(newRow("figure", stock, ours, goal).cells()[1:]).To(Equal(want))
	},
	Entry(nil, 10.0, 7.0, ratioAtMost(0.7), "10", "7", "0.70", "ratio at most 0.7", "met"),
	Entry(nil, 10.0, 7.004, ratioAtMost(0.7), "10", "7.00", "0.70", "ratio at most 0.7", "MISSED"),
	Entry(nil, 0.0, 1.0, ratioAtMost(1), "0", "1", "-", "ratio at most 1", "MISSED"),
	Entry(nil, 3.5, 10.5, ratioAtLeast(3), "3.50", "10.50", "3.00", "ratio at least 3", "met"),
	Entry(nil, 0.0, 0.0, ratioAtLeast(3), "0", "0", "-", "ratio at least 3", "MISSED"),
	Entry(nil, 1.0, 2.5, atMostMore(1), "1", "2.50", "2.50", "at most 1 more", "MISSED"),
	Entry(nil, 5.0, 1.0, atMost(0), "5", "1", "0.20", "at most 0", "MISSED"),
	Entry(nil, 4.0, 4.0, sameAsStock(), "4", "4", "1.00", "the same", "met"),
	Entry(nil, 4.0, 3.0, sameAsStock(), "4", "3", "0.75", "the same", "MISSED"),
	Entry(nil, 4.0, 5.0, sameAsStock(), "4", "5", "1.25", "the same", "MISSED"),
	Entry(nil, 876.4, 438.2, (*target)(nil), "876", "438", "0.50", "", ""),
)
