package jobtrace

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestJobTrace(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Job trace")
}

func beTheJobs(want []Job) OmegaMatcher {
	return HaveField("Jobs", HaveExactElements(lo.Map(want, func(want Job, _ int) OmegaMatcher {
		return Satisfy(func(got Job) bool {
			return got.Arrival == want.Arrival && got.Duration == want.Duration && got.CPU.Equal(want.CPU)
		})
	})))
}

var _ = Describe("A trace", func() {
	const head = "arrival,duration,cpu\n"
	const plain = head + "0,5400,2\n1.5,1m,500m\n"
	want := []Job{
		{Duration: 90 * time.Minute, CPU: resource.MustParse("2")},
		{Arrival: 1500 * time.Millisecond, Duration: time.Minute, CPU: resource.MustParse("500m")},
	}
	arriving := func(first, second string) string { return head + second + ",60,0.5\n" + first + ",5400,2\n" }

	DescribeTable("reads the same however it was saved", func(text string) {
		Expect(Read(strings.NewReader(text))).To(beTheJobs(want))
	},
		Entry("plain", plain),
		Entry("CRLF", strings.ReplaceAll(plain, "\n", "\r\n")),
		Entry("CR", strings.ReplaceAll(plain, "\n", "\r")),
		Entry("exponents", head+"0E+00,5.4e3,2E+00\n1.5E+00,6E+01,500m"),
		Entry("byte order mark", "\ufeff"+plain),
		Entry("UTF-16", lo.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain))),
		Entry("semicolons", strings.ReplaceAll(plain, ",", ";")),
		Entry("tabs", strings.ReplaceAll(plain, ",", "\t")),
		Entry("empty rows", "\n"+strings.ReplaceAll(plain, "\n", "\n,,\n \n")),
		Entry("other case, order and columns", "CPU, Name, Duration, Arrival\n500m, b, 1m, 1.5\n2, a, 5400, 0"),
		Entry("a line break in the header", "\"Job\nname\",arrival,duration,cpu\na,0,5400,2\nb,1.5,60,.5"),
		Entry("a title", "Jobs of Monday; the \"big\" 5\" run, again\nExported,2030-01-01,\n\n"+plain),
		Entry("comments", "# by hand, 1, 2, 3\n"+strings.Replace(plain, "\n1.5", "\n# later, a small one\n1.5", 1)),
		Entry("IDs that look like comments", "id,"+head+"#1,0,5400,2\n#2,1.5,60,.5"),
		Entry("the longest title", strings.Repeat("Monday\n,,\n", maxTitleLines)+plain),
		Entry("every column of a spreadsheet", strings.ReplaceAll(plain, "\n", strings.Repeat(",", 16381)+"\n")),
		Entry("more empty lines than a row has bytes", strings.ReplaceAll(plain, "\n", strings.Repeat("\n", 2*maxRowBytes))),
		Entry("Excel's hint", "sep=;\n"+strings.ReplaceAll(plain, ",", ";")),
		Entry("decimal commas", "arrival;duration;cpu\n0;5400,0;2\n1,5;60;0,5"),
		Entry("decimal commas with three places", "arrival;duration;cpu\n0;5400;2,000\n1,500;60;500m"),
		Entry("points with three places among commas", head+"0,5400,2\n1.500,60,500m"),
		Entry("points with three places among semicolons", "arrival;duration;cpu\n0;5400;2\n1.500;60;0.500"),
		Entry("a job named total", "name,"+head+"total,0,5400,2\nb,1.5,60,.5"),
		Entry("thousands before a decimal comma", "arrival;duration;cpu\n0;5.400,0;2\n1,5;60;0,5"),
		Entry("thousands before a decimal point", head+"0,\"5,400.00\",2\n1.5,60,.5"),
		Entry("thousands after a space", head+"0,5\u00a0400,2\n1.5,60,.5"),
		Entry("clock times", head+"0:00:00,1:30:00,2\n00:00:01.5,0:01:00,.5"),
		Entry("RFC 3339", arriving("2030-01-31T09:00:00Z", "2030-01-31T10:00:01.5+01:00")),
		Entry("a database's timestamps", arriving("2030-01-31 23:59:59+00", "2030-02-01 00:00:00.5+00")),
		Entry("local timestamps", "arrival;duration;cpu\n31.01.2030 09:00;5400;2\n31.01.2030 09:00:01,5;60;0,5"),
		Entry("Unix seconds", arriving("1896080400", "1896080401.5")),
		Entry("Unix milliseconds", arriving("1896080400000", "1896080401500")),
	)

	DescribeTable("is refused with the cause", func(text, message string) {
		Expect(Read(strings.NewReader(text))).Error().To(MatchError(ContainSubstring(message)))
	},
		Entry("no rows", head, "no jobs"),
		Entry("no header", "0,90,2\n", `line 1: want a header with one column "arrival"`),
		Entry("a job above the header", "0,90,2\n"+plain, `line 1: want a header`),
		Entry("a misspelled header below a title", "Monday\narrival;duration;cpus\n0;1;1", `line 2: want a header with one column "cpu"`),
		Entry("a decimal comma among commas", "Monday\n"+plain+"1,5,9,1", "line 5: 4 cells, but the header has 3"),
		Entry("a short row", plain+"1,5", "line 4: 2 cells"),
		Entry("a comma that may be for thousands", plain+`2,"1,500",1`, `line 4: duration: this comma may be decimal or separate thousands`),
		Entry("a point that may be", "arrival;duration;cpu\n0,5;1.500;1", `line 2: duration: other cells have a decimal comma`),
		Entry("such a comma beside one that is for thousands", head+"\"1,200.5\",\"1,500\",1", "line 2: duration: this comma may be decimal"),
		Entry("a point among semicolons and whole numbers", "arrival;duration;cpu\n0;1.500;1", "line 2: duration: this point may be decimal"),
		Entry("a row of totals", "name,"+head+"a,0,5,1\nb,1,5,1\nTotal,1,10,2\n,,,", "line 4: this looks like a row of totals"),
		Entry("a Markdown fence", "```csv\n"+plain+"```", "line 5: 1 cell, but the header has 3, in \"```\""),
		Entry("a workbook", "PK\x03\x04\x14\x00", "export the jobs as CSV"),
		Entry("two commas", "arrival;duration;cpu\n0;1,5,5;1", "without separators of thousands"),
		Entry("a spreadsheet's error, which is no comment", plain+"#DIV/0!,5,1", `line 4: arrival: want the time`),
		Entry("two parts of a clock time", plain+"2,1:30,1", "may be hours and minutes, or minutes and seconds"),
		Entry("times of day", arriving("09:00:00", "09:00:01"), `line 3: arrival: the earliest is "09:00:00", which may be a time of day`),
		Entry("a date with slashes", arriving("01/02/2030 09:00", "01/02/2030 09:01"), "the day and the month may be in either order"),
		Entry("a timestamp among offsets", plain+"1700000000,5,1", `line 4: arrival: "1700000000" is a timestamp with a time zone, but line 2 has a time since the start`),
		Entry("timestamps with and without a zone", arriving("2030-01-31T09:00:00Z", "2030-01-31T09:00:01"), "write all alike"),
		Entry("timestamps days apart", arriving("2030-01-31T09:00:00Z", "2030-02-02T09:00:00Z"), "more than 24h after the earliest, on line 3"),
		Entry("a formula and an escape", plain+"2,=1+\x1b[2J,1", `got "=1+\x1b[2J"`),
		Entry("serial dates", arriving("47496.375", "47496.5"), `line 3: arrival: the earliest is "47496.375", which looks like a spreadsheet's serial date`),
		Entry("serial dates with a decimal comma", "arrival;duration;cpu\n47496,375;1;1\n47497;1;1", "serial date"),
		Entry("serial dates with exponents", arriving("4.7496375E+04", "4.7497E+04"), "serial date"),
		Entry("a stray quote below a title", "Monday\n\n"+plain+`1,1",1`, "parse error on line 6"),
		Entry("a wide row", plain+"\n1,1,1"+strings.Repeat(",", maxRowBytes), "line 5: over the limit of 64 KiB in one row"),
		Entry("a wide row of many lines", plain+"1,1,1"+strings.Repeat(",\"\n\"", maxRowBytes), "line 4: over the limit of 64 KiB in one row"),
		Entry("a long title", strings.Repeat("Monday\n", maxTitleLines+1)+plain, "line 202: over the limit of 200 lines above the header"),
		Entry("too many rows", plain+strings.Repeat("1,1,1\n", MaxJobs), "over the limit of 20000 jobs"),
		Entry("too large", strings.Repeat("\n", maxBytes+1), "larger than the limit of 4 MiB"),
	)

	DescribeTable("takes late arrivals for seconds where they are no dates", func(first, second string, want time.Duration) {
		Expect(Read(strings.NewReader(arriving(first, second)))).To(HaveField("Jobs", ContainElement(HaveField("Arrival", want))))
	},
		Entry("with a unit", "47496s", "47497s", 47496*time.Second),
		Entry("after an early one", "0", "47496", 47496*time.Second),
		Entry("since midnight", "43200", "46800", 12*time.Hour),
	)

	DescribeTable("warns if clocks change among timestamps without a zone", func(first, last string, want OmegaMatcher) {
		arrivals := []arrival{lo.Must(parseArrival(first)), lo.Must(parseArrival(last))}
		Expect(clockChangeWarning(arrivals, lo.Must(time.LoadLocation("Europe/Berlin")))).To(want)
	},
		Entry("forward", "2030-03-30 22:00", "2030-03-31 06:00", ContainSubstring("clocks change around 2030-03-31")),
		Entry("in the repeated hour", "2030-10-27 02:10", "2030-10-27 02:50", ContainSubstring("clocks change")),
		Entry("on another day", "2030-03-29 22:00", "2030-03-30 06:00", BeEmpty()),
		Entry("with a zone", "2030-03-30 22:00+01", "2030-03-31 06:00+02", BeEmpty()),
	)

	It("is written as plain numbers", func() {
		var written bytes.Buffer
		Expect(Write(&written, want)).To(Succeed())
		Expect(written.String()).To(Equal(head + "0,5400,2\n1.5,60,0.5\n"))
	})
})

func FuzzTrace(f *testing.F) {
	for _, seed := range []string{
		"arrival,duration,cpu\n0,90,2\n1.5,1m,500m\n",
		"\ufeffCPU; Name; Duration; Arrival\r\n.5;\"a;b\";9e1;1.5E+00\r\n;;;\r\n2;c;24h;0",
		"arrival\tduration\tcpu\n3\t1\t1\n2\t1\t0.000000001", "sep=;\narrival;duration;cpu\n2030-01-31 09:00;1:30:00;0,5",
		"arrival,duration,cpu\n1,5,9,1", "arrival,duration,cpu\n1700000000,5,1", "arrival,duration,cpu\n\"1,1,1", "0,90,2", "\xff\xfea\x00", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		trace, err := Read(strings.NewReader(text))
		jobs := trace.Jobs
		if err != nil {
			g.Expect(jobs).To(BeNil())
			g.Expect(err.Error()).To(MatchRegexp(`^(.*\bline \d+\b|no jobs|larger than).*$`), "one line that names the place")
			return
		}
		g.Expect(len(jobs)).To(And(BeNumerically(">", 0), BeNumerically("<=", MaxJobs)))
		g.Expect(slices.IsSortedFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) })).To(BeTrue())
		g.Expect(lo.Filter(jobs, func(j Job, _ int) bool {
			return min(j.Arrival, j.Duration) < 0 || max(j.Arrival, j.Duration) > MaxTime || j.CPU.Sign() <= 0
		})).To(BeEmpty())

		// The same jobs in another separator, order of columns and spelling of numbers.
		rewritten := bytes.NewBufferString("cpu;duration;arrival\r\n")
		for _, j := range jobs {
			// Among semicolons, a point before three digits might separate thousands.
			cpu := new(j.CPU.DeepCopy()).AsDec().String()
			fmt.Fprintf(rewritten, "%s%s;%s;%s\r\n", cpu, lo.Ternary(strings.Contains(cpu, "."), "0000", ""), j.Duration, j.Arrival)
		}
		g.Expect(Read(rewritten)).To(beTheJobs(jobs))
	})
}
