package marks_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
)

func FuzzTurn(f *testing.F) {
	const key = "karpenter.sh/rollout"
	for _, seed := range []string{
		`{"label":"zone","value":"a","since":"2026-01-02T03:04:05Z"}`,
		`{"label":"zone","group":"rack=1","since":"2026-01-02T03:04:05Z","ended":"2026-01-02T04:04:05+01:00","fromALaterRelease":1}`,
		`{"since":"2026-01-02T03:04:05Z","size":3,"begun":["a"],"done":1}`,
		`{"since":"2026-01-02T03:04:05Z"}`, `{"label":"zone"}`, `{"since":"2026-01-02T03:04:05Z","size":3,"done":-1}`, "", "null",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		pool := poolWith(key, value)
		turn, err := marks.TurnOf(pool)
		if err != nil {
			g.Expect(turn).To(BeNil(), "half a record must not give a turn")
			expectNamesPlace(g, err, key, pool.Name)
		} else {
			g.Expect(turn.Since.IsZero() || turn.Label == "" && turn.Size < 1 || turn.Done < 0).To(BeFalse())
			reread := marks.TurnFrom(turn.Stored())
			g.Expect(reread).NotTo(BeNil())
			g.Expect(reread.Since.Equal(turn.Since) && reread.Ended.Equal(turn.Ended)).To(BeTrue())
			g.Expect(reread.Begun).To(ConsistOf(turn.Begun))
			reread.Since, reread.Ended, reread.Begun = turn.Since, turn.Ended, turn.Begun
			g.Expect(reread).To(Equal(turn), "a NodeRemoval takes the whole turn over")
		}
	})
}
