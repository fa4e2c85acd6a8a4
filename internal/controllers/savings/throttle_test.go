package savings

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestSavings(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Savings")
}

// skippingClock lets each wait pass at once.
type skippingClock struct{ *clocktesting.FakeClock }

func (c skippingClock) After(wait time.Duration) <-chan time.Time {
	defer c.Step(wait)
	return c.FakeClock.After(wait)
}

var _ = It("The throttle lets a burst through, and then gives work one second in 400", func(ctx SpecContext) {
	clock := skippingClock{clocktesting.NewFakeClock(time.Now())}
	t, begun := newThrottle(clock), clock.Now()
	work := func(times int) time.Duration {
		for range times {
			Expect(t.wait(ctx)).To(Succeed())
			start := clock.Now()
			clock.Step(100 * time.Millisecond)
			t.charge(start)
		}
		return clock.Since(begun)
	}
	Expect(work(20)).To(Equal(2 * time.Second))
	Expect(work(100)).To(BeNumerically("~", 4000*time.Second, 60*time.Second))

	By("charging in full for work that is longer than the burst")
	Expect(t.wait(ctx)).To(Succeed())
	start := clock.Now()
	clock.Step(5 * time.Second)
	t.charge(start)
	Expect(t.wait(ctx)).To(Succeed())
	Expect(clock.Since(start)).To(BeNumerically("~", 2000*time.Second, time.Second))
})
