package blockers_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestBlockers(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Blockers")
}
