package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A closed PodDisruptionBudget", func() {
	pastBusy := Key(apis.DrainPastBusyPDBsAnnotationKey, "5m")
	guarded := Running(Pod(App("db"), OfReplicaSet))

	DescribeTable("lets a replacement start only under its key, and room is bought for its pod",
		func(pdb *policyv1.PodDisruptionBudget, options ...PoolOption) {
			pool := Pool("pool", options...)
			create(pool, pdb)
			join(NewMachine("pool", "a", Drifted, guarded))
			r := extended()
			Expect(r.disrupt()).To(BeEmpty())
			if pdb.Spec.MaxUnavailable != nil {
				annotate(pdb, apis.OpensOnDrainAnnotationKey, "true")
				Expect(r.disrupt()).To(BeEmpty(), "the pool has to agree")
			}
			change(pool, pastBusy)
			Expect(r.disrupt()).To(ConsistOf(HaveField("Replacements", HaveLen(1))))
			Expect(fresh(pdb).Status.DisruptionsAllowed).To(BeZero())
		},
		Entry("if it is busy", BusyPDB("db", "db", time.Minute)),
		Entry("if it is busy, in a static pool", BusyPDB("db", "db", time.Minute), Replicas(1)),
		Entry("if it opens on a drain", ShutPDB("db", "db")),
		Entry("if it opens on a drain, in a static pool", ShutPDB("db", "db"), Replicas(1)),
	)

	It("still keeps the nodes of other pools, those with a grace period, and those that only consolidation wants", func() {
		create(Pool("pool", pastBusy), Pool("other"), BusyPDB("db", "db", time.Minute))
		join(anchor(), NewMachine("other", "elsewhere", Drifted, guarded), NewMachine("pool", "spare", Consolidatable, guarded),
			NewMachine("pool", "graceful", ToReplace, Grace(time.Hour), guarded))
		r := extended().settle()
		Expect(r.chosen()).To(BeEmpty())
		editStatus(PDB("db", "db"), func(pdb *policyv1.PodDisruptionBudget) { pdb.Status.DisruptionsAllowed = 1 })
		Expect(append(r.chosen(), r.chosen()...)).To(ConsistOf("elsewhere", "graceful"))
	})

	It("does not hold back consolidation elsewhere while drift has nothing to start", func() {
		create(Pool("pool", pastBusy), BusyPDB("db", "db", time.Hour))
		join(anchor(), NewMachine("pool", "held", Drifted, guarded), NewMachine("pool", "spare", Consolidatable, Busy))
		Expect(extended().chosen()).To(ConsistOf("spare"))
	})
})
