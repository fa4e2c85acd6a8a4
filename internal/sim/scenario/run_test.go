package scenario

import (
	"context"
	"errors"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

var _ = Describe("A run", func() {
	var (
		r   *runner
		out *strings.Builder
	)
	BeforeEach(func() {
		out = &strings.Builder{}
		r = &runner{history: &history{}, report: newReport(out)}
	})
	errSeen := errors.New("seen")
	answers := func(errs ...error) func() error {
		return func() error {
			err := errs[0]
			errs = errs[min(1, len(errs)-1):]
			return err
		}
	}

	It("retries until an expectation is met or the time is up", func(ctx context.Context) {
		Expect(r.eventually(ctx, time.Minute, answers(errSeen, nil))).To(Succeed())
		Expect(r.eventually(ctx, time.Millisecond, answers(errSeen))).To(MatchError("not met within 1ms\nseen"))
	})

	It("fails a hold at the first lapse", func(ctx context.Context) {
		Expect(r.consistently(ctx, time.Millisecond, answers(nil))).To(Succeed())
		Expect(r.consistently(ctx, time.Minute, answers(nil, errSeen, nil))).To(MatchError("did not hold for 1m0s\nseen"))
	})

	It("does not pass a hold that was interrupted", func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		Expect(r.consistently(ctx, time.Hour, answers(nil))).To(MatchError(context.Canceled))
	})

	It("lists nodes in the order that their removal began, with the reason", func() {
		nodeClaim := func(name string, deletion *metav1.Time) *v1.NodeClaim {
			return &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, DeletionTimestamp: deletion}}
		}
		for _, name := range []string{"a", "b", "c"} {
			r.history.record(nodeClaim(name, nil), false)
		}
		r.history.record(nodeClaim("c", &metav1.Time{}), false)
		r.history.record(nodeClaim("b", nil), true)
		r.history.record(nodeClaim("c", nil), true)
		r.report.summary(r.history.snapshot(), picks{"x": {claims: []claim{{name: "c"}}}},
			[]corev1.Event{{Reason: "ScaleDownSelected", Message: "priority 9", InvolvedObject: corev1.ObjectReference{Name: "c"}}})
		Expect(out.String()).To(Equal(`
3 nodes launched, 2 removed, 1 kept
NODECLAIM  POOL  ZONE  PICKED AS  OUTCOME
c          -     -     x          removed: priority 9
b          -     -     -          removed
a          -     -     -          starting
`))
	})
})
