package scaledown_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide/scaledown"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = It("A static pool keeps the node of a pod with a volume, where the other node of its zone is full", func() {
	db := node("db", Zone(ZoneB), CPUs(4), Running(Pod(Mounting("data"), CPU("2"))))
	full := node("full", Zone(ZoneB), CPUs(4), Running(Pod(CPU("1")), Pod(CPU("1")), Pod(CPU("1"))))
	p := ClusterOf(pool(Replicas(2)), db, full, node("other", Zone(ZoneA), Busy, Busy)).Inventory().Pools["pool"]
	p.FindPins(inventory.Volumes{{Namespace: "default", Name: "data"}: Volume("data", corev1.LabelTopologyZone, ZoneB)})
	Expect(namesIn(scaledown.For(p).Remove)).To(ConsistOf("other"))
})
