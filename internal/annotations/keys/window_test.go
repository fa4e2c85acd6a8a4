package keys_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"pgregory.net/rapid"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func poolWith(key, value string) keys.Pool { return keys.Reader{}.Pool(map[string]string{key: value}) }

func windowsOf(value string) keys.Windows {
	return poolWith(apis.RolloutWindowAnnotationKey, value).Brakes.RolloutWindow
}

var _ = Describe("A window", func() {
	DescribeTable("next opens", func(value, now, want string) {
		Expect(windowsOf(value).Set()).To(BeTrue())
		opens := windowsOf(value).NextOpening(lo.Must(time.Parse(time.RFC3339, now)))
		Expect(lo.Ternary(opens.IsZero(), "open", opens.Format(time.RFC3339))).To(Equal(want))
	},
		Entry("in UTC without a zone", "0 2 * * sat for 4h", "2030-01-01T12:00:00Z", "2030-01-05T02:00:00Z"),
		Entry("in its zone", "0 2 * * sat for 4h in Europe/Berlin", "2030-01-01T12:00:00Z", "2030-01-05T02:00:00+01:00"),
		Entry("however it is spelled", " 0  2 * *\tSAT FOR 4H In utc;\n", "2030-01-01T12:00:00Z", "2030-01-05T02:00:00Z"),
		Entry("by a name that budgets take", "@monthly for 1d", "2030-01-02T00:00:00Z", "2030-02-01T00:00:00Z"),
		Entry("at its first moment", "0 2 * * * for 4h", "2030-01-01T02:00:00Z", "open"),
		Entry("at its last", "0 2 * * * for 4h", "2030-01-01T05:59:59Z", "open"),
		Entry("again after its end", "0 2 * * * for 4h", "2030-01-01T06:00:00Z", "2030-01-02T02:00:00Z"),
		Entry("with the first of several", "0 2 * * sat for 1h; 0 9 * * wed for 1h in Asia/Kolkata", "2030-01-01T12:00:00Z", "2030-01-02T09:00:00+05:30"),
		Entry("while any of several is open", "0 2 * * sat for 1h; 0 11 * * * for 2h", "2030-01-01T12:00:00Z", "open"),
		Entry("when the clocks jump over its start", "30 2 * * sun for 1h in Europe/Berlin", "2030-03-30T12:00:00Z", "2030-03-31T03:00:00+02:00"),
		Entry("when they jump over midnight", "0 0 * * sun for 1h in America/Santiago", "2030-09-07T12:00:00Z", "2030-09-08T01:00:00-03:00"),
		Entry("at the first of a start that comes twice", "30 2 * * sun for 10m in Europe/Berlin", "2030-10-26T12:00:00Z", "2030-10-27T02:30:00+02:00"),
		Entry("and not at the second", "30 2 * * sun for 10m in Europe/Berlin", "2030-10-27T01:35:00Z", "2030-11-03T02:30:00+01:00"),
		Entry("on a leap day", "0 0 29 2 * for 1h", "2030-01-01T12:00:00Z", "2032-02-29T00:00:00Z"),
	)

	It("opens once on each day of the year, for its length, in any zone", func() {
		Property(func(t *rapid.T, g Gomega) {
			zone := rapid.SampledFrom([]string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Tokyo"}).Draw(t, "zone")
			value := fmt.Sprintf("%d %d * * * for 20m in %s", rapid.IntRange(0, 59).Draw(t, "minute"), rapid.IntRange(0, 4).Draw(t, "hour"), zone)
			// The clocks of all those zones change within these weeks.
			from := time.Date(2030, rapid.SampledFrom([]time.Month{time.March, time.September}).Draw(t, "month"), 1, 12, 0, 0, 0, lo.Must(time.LoadLocation(zone)))
			for day, now := 1, from; day <= 70; day++ {
				opens := windowsOf(value).NextOpening(now)
				g.Expect(opens.YearDay()).To(Equal(from.YearDay() + day))
				now = opens.Add(20 * time.Minute)
				g.Expect(windowsOf(value).NextOpening(now.Add(-time.Second))).To(BeZero())
			}
		})
	})

	DescribeTable("is unusable", func(value string) {
		pool := poolWith(apis.RolloutWindowAnnotationKey, value)
		Expect(pool.Problems).To(ConsistOf(HaveField("String()", ContainSubstring("0 2 * * sat for 4h in Europe/Berlin"))))
		Expect(pool.Brakes.RolloutWindow.Set()).To(BeFalse())
	},
		Entry(nil, ""), Entry(nil, ";"), Entry(nil, "0 2 * * sat"), Entry(nil, "0 2 * * for 4h"), Entry(nil, "0 25 * * * for 4h"),
		Entry(nil, "0 2 * * * for 4"), Entry(nil, "0 2 * * * for 30s"), Entry(nil, "0 2 31 2 * for 4h"), Entry(nil, "@every 1h for 5m"),
		Entry(nil, "0 2 * * * for 4h in Europe/Nowhere"), Entry(nil, "0 2 * * * for 4h in Local"), Entry(nil, "TZ=Asia/Tokyo 0 2 * * * for 4h"),
		Entry("with days of both kinds, which cron would add up", "0 2 1-7 * sat for 4h"),
		Entry("with one bad among good ones", "0 2 * * * for 4h; soon"), Entry("with too many", strings.Repeat("0 2 * * * for 4h;", 51)),
	)
})

var _ = DescribeTable("max-removal-rate", func(value string, want keys.Rate) {
	pool := poolWith(apis.MaxRemovalRateAnnotationKey, value)
	Expect(pool.Brakes.Rate).To(Equal(want))
	Expect(pool.Problems).To(HaveLen(lo.Ternary(want.Nodes == 0, 1, 0)))
},
	Entry(nil, "6/1h", keys.Rate{Nodes: 6, Span: time.Hour}), Entry(nil, " +2 / 1D ", keys.Rate{Nodes: 2, Span: 24 * time.Hour}),
	Entry(nil, "0/1h", keys.Rate{}), Entry(nil, "6", keys.Rate{}), Entry(nil, "6/h", keys.Rate{}), Entry(nil, "6/0s", keys.Rate{}), Entry(nil, "10%/1h", keys.Rate{}),
)
