package fence_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestFence(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Fence")
}
