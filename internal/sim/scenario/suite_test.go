package scenario

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestScenario(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Scenario")
}

// preamble defines the names "one" and "two", so that the step after it is steps[2], on line 5.
const preamble = "version: 1\nsteps:\n- pick: {as: one}\n- pick: {as: two, count: 2}\n- "

func parse(text string) (*Scenario, error) {
	return Parse("s.yaml", strings.NewReader(text))
}

func parseStep[A action](text string) A {
	GinkgoHelper()
	s, err := parse(preamble + text)
	Expect(err).NotTo(HaveOccurred())
	return s.steps[2].action.(A)
}
