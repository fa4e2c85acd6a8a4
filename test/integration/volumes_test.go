package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A static pool with one node in the zone of a pod's volume", func() {
	var pool *v1.NodePool
	var sh *shell
	BeforeEach(func() {
		pool, sh = Pool("pool", Replicas(3)), newShell()
		announceExtension()
		volume := Volume("data", corev1.LabelTopologyZone, ZoneB)
		create(pool, volume, VolumeClaim(volume))
		// With one pod against two, the node in zone b is the cheapest to disrupt.
		join(append(Alike(2, "pool", "a", Zone(ZoneA), Busy, Busy, atReplicasReported),
			NewMachine("pool", "b", Zone(ZoneB), Running(Pod(Named("db"), Mounting("data"))), atReplicasReported))...)
	})

	It("gives up a node of another zone, as plan says", func() {
		Expect(sh.out("plan pool --replicas=2")).To(And(MatchRegexp(`\n1 +a0 `), Not(ContainSubstring("Warning"))))
		scale(pool, 2)
		extended().reconcile("static.deprovisioning")
		Expect(deleted()).To(ConsistOf("a0"))
	})

	It("gives that node up once the volume is gone", func() {
		remove(fresh(Volume("data", corev1.LabelTopologyZone, ZoneB)))
		scale(pool, 2)
		extended().reconcile("static.deprovisioning")
		Expect(deleted()).To(ConsistOf("b"))
	})

	DescribeTable("warns where that node must go", func(line string) {
		Expect(sh.out(line)).To(ContainSubstring("Warning: Node b in zone %s is the last of the pool that can use the volume of default/db", ZoneB))
	}, Entry(nil, "plan pool --replicas=0"), Entry(nil, "remove b --dry-run"))

	It("is still explained to a user who may not read volumes, with what could not be read", func() {
		mayList("reader", "nodepools", "nodeclaims", "nodes", "pods", "poddisruptionbudgets")
		const complaint = "Warning: Could not read persistentvolumeclaims and persistentvolumes"
		Eventually(sh.run).WithArguments("why --as=reader").Should(And(HaveField("Code", 0), HaveField("Out", Not(ContainSubstring(complaint)))))
		Expect(sh.out("plan pool --replicas=2 --as=reader")).To(ContainSubstring(complaint))
		scale(pool, 2)
		Expect(sh.out("why --as=reader")).To(And(ContainSubstring("scaled down"), ContainSubstring(complaint)))
	})
})
