package decide_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A node whose pod has a closed PodDisruptionBudget", func() {
	type pdbs = []*policyv1.PodDisruptionBudget
	pastBusy := Key(apis.DrainPastBusyPDBsAnnotationKey, "5m")
	guarded := func(pool *v1.NodePool, budgets pdbs, options ...MachineOption) *world {
		w := worldOf(0, []*v1.NodePool{pool}, Alike(1, "pool", "a", append(options, Running(Pod(App("db"))))...)).answer("a", coreAgrees)
		w.PDBs = budgets
		return w
	}
	busy, opening := pdbs{BusyPDB("db", "db", 5*time.Minute-time.Second)}, pdbs{OpeningOnDrain(ShutPDB("db", "db"), "true")}
	aged := Key(apis.ReplaceAfterAnnotationKey, "30m")

	DescribeTable("starts, and still reports the budget,",
		func(cause decide.Cause, w *world) {
			Expect(w.reports()["a0"]).To(And(HaveField("Step", decide.Start), HaveField("Cause", cause), HaveField("Reason", apis.ReasonPodDisruptionBudget)))
		},
		Entry("if that is busy", decide.CauseDrifted, guarded(Pool("pool", pastBusy), busy, Drifted)),
		Entry("also in a static pool", decide.CauseDrifted, guarded(Pool("pool", pastBusy, Replicas(1)), busy, Drifted)),
		Entry("also for its age", decide.CauseAged, guarded(Pool("pool", pastBusy, aged), busy)),
		Entry("if that opens on a drain", decide.CauseRequested, guarded(Pool("pool", pastBusy), opening, ToReplace)),
		Entry("if it has really drifted and has a grace period", decide.CauseDrifted, guarded(Pool("pool"), pdbs{ShutPDB("db", "db")}, Drifted, ToReplace, Grace(time.Hour))),
	)

	DescribeTable("stays",
		func(message string, w *world) {
			Expect(w.reports()["a0"]).To(And(HaveField("Step", decide.Keep), HaveField("Message()", ContainSubstring(message))))
		},
		Entry("without a key", "Too few of its pods are ready", guarded(Pool("pool"), busy, Drifted)),
		Entry("if that has been closed for too long", "closed since 2030-01-01T11:55:00Z, which is longer than",
			guarded(Pool("pool", pastBusy), pdbs{BusyPDB("db", "db", 5*time.Minute)}, Drifted)),
		Entry("if that could never open", "never allow it", guarded(Pool("pool", pastBusy), pdbs{ShutPDB("db", "db")}, Drifted)),
		Entry("if a second one selects the pod", "More than one", guarded(Pool("pool", pastBusy), append(pdbs{busy[0]}, OpeningOnDrain(ShutPDB("two", "db"), "true")), Drifted)),
		Entry("if only the budget says that it opens on a drain", "counts only in a NodePool with", guarded(Pool("pool"), opening, Drifted)),
		Entry("for consolidation", "allows no disruption", guarded(Pool("pool", pastBusy), opening)),
		Entry("under an unusable duration", `drain-past-busy-pdbs is "long"`, guarded(Pool("pool", Key(apis.DrainPastBusyPDBsAnnotationKey, "long")), busy, Drifted)),
		Entry("under an unusable opens-on-drain", "never allow it", guarded(Pool("pool"), pdbs{OpeningOnDrain(ShutPDB("db", "db"), "yes")}, Drifted)),
		Entry("on request, with a grace period", "opens-on-drain does not apply to a NodeClaim with a terminationGracePeriod",
			guarded(Pool("pool"), opening, ToReplace, Grace(time.Hour))),
		Entry("for its age, with a grace period", "drain-past-busy-pdbs does not apply", guarded(Pool("pool", pastBusy, aged), busy, Grace(time.Hour))),
		Entry("on request, with a grace period and do-not-disrupt instead", "do-not-disrupt protects",
			guarded(Pool("pool"), nil, ToReplace, Grace(time.Hour), Running(Pod(Protected)))),
	)
})
