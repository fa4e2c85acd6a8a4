package steering_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/decide"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A node whose last job has just ended", func() {
	started := 0
	start := func(m *Machine, cpus ...string) *Machine {
		for _, cpu := range cpus {
			started++
			Running(Pod(OnCompletion, CPU(cpu), Named(fmt.Sprint("job-", started))))(m)
		}
		return m
	}
	watch := func(machines ...*Machine) *world {
		w := &world{Cluster: ClusterOf(pool(), machines...), seen: map[types.UID]decide.ObservedNode{}}
		w.after(time.Second)
		return w
	}

	DescribeTable("is steered only if the next jobs have room elsewhere", func(ending, staying, arriving []string, steered bool) {
		emptied, other := start(node("emptied"), ending...), start(node("other"), staying...)
		w := watch(emptied, other)
		emptied.Pods = nil
		start(other, arriving...)
		Expect(w.after(time.Second)).To(WithTransform(func(names []string) bool { return len(names) > 0 }, Equal(steered)))
	},
		Entry("room for the one that ended", []string{"1"}, []string{"2"}, nil, true),
		Entry("jobs that fill a node each", []string{"3"}, []string{"3"}, nil, false),
		Entry("room for only some of those that ended together", []string{"1", "1", "1"}, []string{"2"}, nil, false),
		Entry("successors that have started elsewhere", []string{"1", "1"}, []string{"500m"}, []string{"500m", "1500m"}, true),
		Entry("successors that have taken the last room", []string{"1"}, []string{"3"}, []string{"1"}, false),
		Entry("room for jobs like the smallest", []string{"3", "200m"}, []string{"3"}, nil, true),
	)

	It("counts jobs that ended on other nodes a moment before, and then forgets them", func() {
		for pause, want := range map[time.Duration]int{4 * time.Second: 0, 12 * time.Second: 1} {
			emptied, other := start(node("pinned-emptied"), "1"), start(node("pinned-other"), "1", "1", "1", "1")
			w := watch(emptied, other)
			other.Pods = other.Pods[:3]
			w.after(pause)
			emptied.Pods = nil
			Expect(w.after(time.Second)).To(HaveLen(want), "after %s", pause)
		}
	})

	It("stays open between a Job's pods, if steady demand needs it", func() {
		Property(func(t *rapid.T, g Gomega) {
			first := rapid.IntRange(1, slots).Draw(t, "first")
			counts := []int{first, rapid.IntRange(slots+1-first, slots).Draw(t, "second")}
			machines := []*Machine{node("pinned-a"), node("pinned-b")}
			refill := func() {
				for i, m := range machines {
					for len(m.Pods) < counts[i] {
						start(m, "1")
					}
				}
			}
			refill()
			w := watch(machines...)
			for range 4 {
				for _, m := range machines {
					m.Pods = m.Pods[:rapid.IntRange(0, len(m.Pods)).Draw(t, "left")]
					w.after(2 * time.Second)
				}
				refill()
				w.after(4 * time.Second)
			}
			g.Expect(w.changes).To(BeZero())
		})
	})
})
