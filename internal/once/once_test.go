package once_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/once"
)

func TestOnce(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Once")
}

// Each letter is a key, and each word a pass. The passes are a minute apart.
var _ = DescribeTable("A memory", func(memory once.Memory[rune], passes, news string) {
	var told []string
	for minute, pass := range strings.Split(passes, " ") {
		told = append(told, string(lo.Filter([]rune(pass), func(key rune, _ int) bool { return memory.IsNews(key) })))
		memory.EndPass(time.Unix(int64(60*minute), 0))
	}
	Expect(strings.Join(told, ",")).To(Equal(news))
},
	Entry("tells once of what stays true", once.Memory[rune]{}, "aa ab ab", "a,b,"),
	Entry("tells again of what was absent for a pass", once.Memory[rune]{}, "a b a", "a,b,a"),
	Entry("spares what flaps within the grace", once.Memory[rune]{Grace: 2 * time.Minute}, "ab c a ab", "ab,c,,b"),
	Entry("leaves for later what exceeds a pass's bound", once.Memory[rune]{PerPass: 2}, "cde abcde abcde", "cd,ab,e"),
)
