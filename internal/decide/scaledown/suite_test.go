package scaledown_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func TestScaleDown(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "ScaleDown")
}

func node(name string, options ...MachineOption) *Machine {
	return NewMachine("pool", name, options...)
}

func pool(options ...PoolOption) *v1.NodePool { return Pool("pool", options...) }
