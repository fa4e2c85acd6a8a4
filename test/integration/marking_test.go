package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

var _ = Describe("A node that core has only just marked as drifted", func() {
	It("waits for a higher priority, as the plugin says, and goes when no further mark comes", Label("wayout:waitForMarks"), func() {
		a := NewMachine("pool", "a", Drifted)
		create(Pool("pool"))
		join(a, NewMachine("pool", "b", Priority(1)))
		r := extended()
		r.synced().explain()

		// The plugin reads the real clock, so each try needs a new mark.
		Eventually(func() string {
			clock.SetTime(time.Now())
			Expect(kube.Get(ctx, client.ObjectKeyFromObject(a.Claim), a.Claim)).To(Succeed())
			for i, condition := range a.Claim.Status.Conditions {
				if condition.Type == v1.ConditionTypeDrifted {
					a.Claim.Status.Conditions[i].LastTransitionTime = metav1.NewTime(clock.Now())
				}
			}
			Expect(kube.Status().Update(ctx, a.Claim)).To(Succeed())
			r.reconcile("scaledown.presence")
			return newShell().out("why a")
		}, time.Minute).Should(ContainSubstring("Way out: %s\n", wayOuts()["waitForMarks"]))
		Expect(r.synced().chosen()).To(BeEmpty())

		clock.Step(30 * time.Second)
		r.seeGo("a")
	})
})
