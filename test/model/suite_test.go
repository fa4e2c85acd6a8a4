package model_test

import (
	"runtime/debug"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestModel(t *testing.T) {
	// A run keeps little and throws much away, so the default would spend most of the time collecting.
	debug.SetGCPercent(1000)
	RegisterFailHandler(Fail)
	RunSpecs(t, "Model")
}
