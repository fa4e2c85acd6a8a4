package print_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

type quoted struct {
	Words string `json:"words"`
}

func (q quoted) Text(p *print.Page) {
	p.Line("%s", q.Words)
	p.Table([][]string{{q.Words, "next"}})
	p.Warnings([]string{q.Words})
}

var _ = DescribeTable("A format lets no control character through", func(f print.Format) {
	const hostile = "a\x1b[2J\u009b\u202e\r\tb"
	out, err := f.Render(quoted{hostile})
	Expect(err).NotTo(HaveOccurred())
	Expect(string(out)).To(And(ContainSubstring("[2J"), Not(MatchRegexp("[\x1b\u009b\u202e\r\t]"))))
	if f != print.Text {
		var decoded quoted
		Expect(yaml.Unmarshal(out, &decoded)).To(Succeed())
		Expect(decoded.Words).To(Equal(hostile))
	}
}, Entry("as text", print.Text), Entry("as JSON", print.JSON), Entry("as YAML", print.YAML))

var _ = It("An age is never negative, and there is none without a start", func() {
	now := time.Now()
	Expect([]string{print.Age(now.Add(-3*time.Hour), now), print.Age(now.Add(time.Hour), now), print.Age(time.Time{}, now)}).To(Equal([]string{"3h", "0s", print.None}))
})
