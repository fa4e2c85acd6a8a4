package removal_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/removal"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A commit", func() {
	var t *tracked
	var claims []types.UID
	var before float64
	var mu sync.Mutex
	var calls []string
	errRefused := errors.New("refused")

	note := func(call string, err error) error {
		runtime.Gosched()
		mu.Lock()
		defer mu.Unlock()
		calls = append(calls, call)
		return err
	}
	var checkErr error
	commit := func(claim types.UID, recordErr, deleteErr error) error {
		return t.Commit(claim, removal.Steps{
			Check: func() error { return checkErr },
			Record: func(pool string, members []types.UID) error {
				return note(fmt.Sprintf("record %d of %s", len(members), pool), recordErr)
			},
			Remove: func() error { return note("delete", deleteErr) },
		})
	}
	start := func(machines []*Machine) {
		t, calls, before = track(0, Pool("pool", ByRack), machines), nil, removalsCounted()
		checkErr, claims = nil, t.reserve(decide.ByEmptiness)
		t.change(taken, claims...)
		t.Prepare(claims, nil)
	}

	It("deletes a single node without a record, and counts it once that has worked", func() {
		start(Alike(1, "pool", "n"))
		Expect(commit("n0", nil, errRefused)).To(MatchError(errRefused))
		Expect(removalsCounted()).To(Equal(before))
		Expect(commit("n0", nil, nil)).To(Succeed())
		Expect(commit("n0", nil, nil)).To(Succeed())
		Expect(calls).To(HaveExactElements("delete", "delete", "delete"))
		Expect(removalsCounted()).To(Equal(before + 1))
	})

	It("deletes a node that it does not know, and does not count it", func() {
		start(nil)
		Expect(commit("other", nil, nil)).To(Succeed())
		Expect(calls).To(HaveExactElements("delete"))
		Expect(removalsCounted()).To(Equal(before))
	})

	DescribeTable("is put off by its check, which is not made again once it is past recall,",
		func(size int) {
			start(Alike(size, "pool", "n", Rack("a")))
			checkErr = errRefused
			Expect(commit("n0", nil, nil)).To(MatchError(errRefused))
			Expect(calls).To(BeEmpty())
			checkErr = nil
			Expect(commit("n0", nil, nil)).To(Succeed())
			checkErr = errRefused
			Expect(commit(claims[size-1], nil, nil)).To(Succeed())
		},
		Entry("for a single node", 1),
		Entry("for a group", 3),
	)

	Context("of a group", func() {
		BeforeEach(func() { start(Alike(3, "pool", "n", Rack("a"))) })

		It("records it first and once, though its members are deleted side by side", func() {
			var deletes errgroup.Group
			for _, claim := range claims {
				deletes.Go(func() error { return commit(claim, nil, nil) })
			}
			Expect(deletes.Wait()).To(Succeed())
			Expect(calls).To(HaveExactElements("record 3 of pool", "delete", "delete", "delete"))
			Expect(removalsCounted()).To(Equal(before + 3))
		})

		It("deletes nothing for as long as the record fails", func() {
			for _, claim := range claims {
				Expect(commit(claim, errRefused, nil)).To(MatchError(errRefused))
			}
			Expect(calls).NotTo(ContainElement("delete"))
			Expect(removalsCounted()).To(Equal(before))
			Expect(commit("n0", nil, nil)).To(Succeed())
			Expect(calls[3:]).To(HaveExactElements("record 3 of pool", "delete"))
		})

		It("stands when a delete fails", func() {
			Expect(commit("n0", nil, errRefused)).To(MatchError(errRefused))
			Expect(commit("n0", nil, nil)).To(Succeed())
			Expect(calls).To(HaveExactElements("record 3 of pool", "delete", "delete"))
			Expect(removalsCounted()).To(Equal(before + 3))
		})

		It("is still recorded after a long wait for replacements, a release and the loss of a member", func() {
			t.wait(time.Hour)
			t.Release(decide.ByEmptiness, claims)
			t.change(Deleting, "n2")
			t.report("n0")
			Expect(commit("n0", nil, nil)).To(Succeed())
			Expect(calls).To(HaveExactElements("record 3 of pool", "delete"))
		})
	})
})
