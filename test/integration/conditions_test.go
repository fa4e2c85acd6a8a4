package integration

import (
	"time"

	opstatus "github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/karpenter-scaledown/scaledown/internal/explain"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/recording"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("Writing a NodeClaim's conditions", func() {
	since := metav1.NewTime(Now.Add(-72 * time.Hour))
	trueSince := func(conditionType, reason string) opstatus.Condition {
		return opstatus.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: since}
	}
	BeforeEach(func() { create(Pool("pool")) })

	DescribeTable("touches none but ours", func(conditionTypes ...string) {
		m := NewMachine("pool", "a", DoNotDisrupt)
		m.Claim.Status.Conditions = lo.Map(conditionTypes, func(t string, _ int) opstatus.Condition { return trueSince(t, t) })
		join(m)
		before := fresh(m.Claim).Status.Conditions
		extended().explain()
		ours, others := lo.FilterReject(fresh(m.Claim).Status.Conditions, func(c opstatus.Condition, _ int) bool {
			return explain.OwnsCondition(c.Type)
		})
		Expect(ours).To(ContainElement(HaveField("Reason", "ScaleDownDisabledAnnotation")))
		Expect(others).To(Equal(before))
	},
		Entry("where they have no observedGeneration, as under Karpenter v1.0",
			v1.ConditionTypeInitialized, v1.ConditionTypeLaunched, opstatus.ConditionReady, v1.ConditionTypeRegistered),
		Entry("where some that Ready depends on are missing", v1.ConditionTypeLaunched),
	)

	It("gives a blocker the start time of a DisruptionBlocked that stood alone", func() {
		m := NewMachine("pool", "a", DoNotDisrupt)
		m.Claim.Status.Conditions = append(m.Claim.Status.Conditions, trueSince(apis.ConditionTypeDisruptionBlocked, "ScaleDownDisabledAnnotation"))
		join(m)
		extended().explain()
		own := inventory.Condition(fresh(m.Claim), apis.ConditionTypeBlockerPrefix+"ScaleDownDisabledAnnotation")
		Expect(own.LastTransitionTime.Time).To(BeTemporally("==", since.Time))
	})
})

var _ = It("An event spells out the control characters of foreign text", func() {
	m := NewMachine("pool", "a")
	join(m)
	own := lo.Must(recording.NewRecorder(ctx, newManager(), "spec"))
	event := events.Event{InvolvedObject: m.Node, Type: corev1.EventTypeNormal, Reason: "Quoting", Message: "\x1b[2Jgone\n"}
	own.Publish(event)
	Expect(own.Deliver(ctx, event)).To(Succeed())
	Eventually(storedEvents).WithArguments("Quoting").Should(ConsistOf(`Normal a: \x1b[2Jgone\n`, `Normal a: \x1b[2Jgone\n`))
})
