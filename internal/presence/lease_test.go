package presence_test

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/presence"
)

func TestPresence(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Presence")
}

var (
	now       = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	awsKind   = schema.GroupKind{Group: "karpenter.k8s.aws", Kind: "EC2NodeClass"}
	aws       = presence.OfExtension(marks.Settings{ParallelDrift: true}, sets.New(awsKind))
	azure     = presence.OfExtension(marks.Settings{}, sets.New(schema.GroupKind{Group: "karpenter.azure.com", Kind: "AKSNodeClass"}))
	companion = presence.OfCompanion(marks.Settings{})
)

func stored(a presence.Announcement, holder string, age time.Duration) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	lo.Must0(json.Unmarshal(lo.Must(json.Marshal(a.Renewal(holder, now.Add(-age)))), lease))
	return lease
}

func aged(a presence.Announcement, age time.Duration) presence.Lease {
	return lo.Must(presence.Parse(stored(a, "leader", age), now))
}

var _ = DescribeTable("A Lease's state", func(holder string, age time.Duration, want presence.State) {
	Expect(presence.Parse(stored(aws, holder, age), now)).To(And(HaveField("State", want), HaveField("Age", age), HaveField("Announcement", aws)))
},
	Entry("just before it runs out", "leader", presence.Duration-time.Second, presence.Running),
	Entry("once it has run out", "leader", presence.Duration, presence.Silent),
	Entry("from a clock that is a little ahead", "leader", -time.Second, presence.Running),
	Entry("from the far future", "leader", -time.Hour, presence.Silent),
	Entry("without a holder", "", time.Second, presence.Stopped),
)

var _ = DescribeTable("A Lease that makes no sense is refused by name", func(spoil func(*coordinationv1.Lease), message string) {
	lease := stored(aws, "leader", 0)
	spoil(lease)
	Expect(presence.Parse(lease, now)).Error().
		To(MatchError(And(ContainSubstring("kube-system/karpenter-scaledown.karpenter.k8s.aws"), ContainSubstring(message))))
},
	Entry(nil, func(l *coordinationv1.Lease) { l.Annotations[presence.AnnotationKey] = "\x1b[2J" }, `"\x1b[2J"`),
	Entry(nil, func(l *coordinationv1.Lease) { l.Labels[presence.LabelKey] = "other" }, `unknown controller "other"`),
	Entry(nil, func(l *coordinationv1.Lease) { l.Spec.RenewTime = nil }, "no renewTime"),
)

var _ = DescribeTable("In charge of a kind is", func(want presence.Lease, others ...presence.Lease) {
	got, _ := presence.Leases{Items: append(others, want)}.For(awsKind)
	Expect(got).To(Equal(want))
},
	Entry("the extension before the companion", aged(aws, 5*time.Second), aged(companion, 0)),
	Entry("the companion once the extension is silent", aged(companion, 0), aged(aws, time.Minute)),
	Entry("the companion beside another provider's extension", aged(companion, time.Second), aged(azure, 0)),
	Entry("the last that was heard from, where none runs", aged(aws, time.Minute), aged(companion, time.Hour), aged(azure, 0)),
)
