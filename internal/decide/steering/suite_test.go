package steering_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestSteering(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Steering")
}
