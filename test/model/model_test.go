package model_test

import (
	"fmt"
	"os"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
	"github.com/karpenter-scaledown/scaledown/test/model"
)

// defaultSeeds play well over 10,000 removals, and are enough to catch the rarest planted fault.
const defaultSeeds = 150

var mustBeMet = []model.Happening{
	model.StoredAs(v1alpha1.PhaseWaiting), model.StoredAs(v1alpha1.PhaseLaunching), model.StoredAs(v1alpha1.PhaseSurging),
	model.StoredAs(v1alpha1.PhaseCommitted), model.StoredAs(v1alpha1.PhaseRemoved), model.StoredAs(v1alpha1.PhaseGivenUp),

	model.TakenAs(decide.CauseScaledDown), model.TakenAs(decide.CauseDrifted), model.TakenAs(decide.CauseRequested),
	model.TakenAs(decide.CauseEmpty), model.TakenAs(decide.CauseUnderutilized), model.TakenAs(decide.CauseExpired),
	model.DeletedByUser,

	model.CacheStalled, model.LaunchFailed, model.LaunchRefused, model.CommandTimedOut, model.ClosureWiped, model.Crashed,
	model.RecordRefused, model.RecordLost, model.RecordLanded, model.RecordConflicted, model.RecordDeleted,
	model.DeleteRefused, model.DeleteLost, model.DeleteLanded, model.ProtectedInWait, model.RequestTakenBack,

	model.JobOverdue, model.GroupCommitted, model.FinishedLater, model.CapReached, model.BudgetReached, model.BeganAfterPause,
	model.Succeeded, model.SurgeUndone, model.RecordPruned, model.MarkedForRemoval, model.MarkedChosen,
	model.RateReached, model.HurriedPastWindow, model.WentBack, model.DeadlinePaused, model.ExpiryPaused,
}

// numberIn reads an environment variable, which is zero if it is not set.
func numberIn(variable string) uint64 {
	GinkgoHelper()
	if os.Getenv(variable) == "" {
		return 0
	}
	number, err := strconv.ParseUint(os.Getenv(variable), 10, 64)
	Expect(err).NotTo(HaveOccurred(), variable)
	Expect(number).NotTo(BeZero(), variable)
	return number
}

func expectKept(result model.Result) {
	GinkgoHelper()
	if result.Failure != nil {
		Fail(result.Failure.Error())
	}
}

var _ = Describe("The ledger and the decision", func() {
	// MODEL_SEED=n replays one seed and prints all its steps. MODEL_SEEDS=n plays more seeds than the default.
	It("keep every promise through 10,000 removals", func() {
		if seed := numberIn("MODEL_SEED"); seed != 0 {
			result := model.Play(seed, model.Plant{})
			for _, line := range result.Trace {
				fmt.Fprintln(GinkgoWriter, line)
			}
			expectKept(result)
			return
		}
		removals, met := 0, map[model.Happening]int{}
		for seed := range max(defaultSeeds, numberIn("MODEL_SEEDS")) {
			result := model.Play(seed+1, model.Plant{})
			expectKept(result)
			removals += result.Removals
			for what, times := range result.Met {
				met[what] += times
			}
		}
		Expect(removals).To(BeNumerically(">=", 10_000))
		for _, what := range mustBeMet {
			Expect(met[what]).To(BeNumerically(">", 0), "No run has met: %s", what)
		}
	})

	It("take the same steps each time that a seed is played", func() {
		for seed := uint64(1); seed <= 2; seed++ {
			first, second := model.Play(seed, model.Plant{}).Trace, model.Play(seed, model.Plant{}).Trace
			for i := range min(len(first), len(second)) {
				Expect(second[i]).To(Equal(first[i]), "seed %d", seed)
			}
			Expect(second).To(HaveLen(len(first)), "seed %d", seed)
		}
	})
})
