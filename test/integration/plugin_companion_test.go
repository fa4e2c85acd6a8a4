package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func withStamp(pod *corev1.Pod) { marks.Hold(pod) }

func withHold(m *Machine) { marks.Hold(m.Node) }

var _ = Describe("The plugin, beside the companion,", func() {
	var sh *shell
	BeforeEach(func() { sh = newShell() })

	DescribeTable("names its powers, and counts only the keys that they give effect", func(powers marks.Companion, json, words string, job, idle apis.Reason) {
		announceCompanion(powers)
		create(Pool("ci"), Pool("web", Key(apis.MinNodesAnnotationKey, "1")))
		join(NewMachine("ci", "job", Consolidatable, Working, reported(job, "")), NewMachine("web", "idle", Consolidatable, withHold, reported(idle, "")))
		Expect(sh.field("why", "stock")).To(Equal("true"))
		Expect(sh.field("why job", "companion")).To(MatchJSON(json))
		Expect(sh.out("why --all")).To(And(
			MatchRegexp(`job +ci +3h +%s `, job), MatchRegexp(`idle +web +3h +%s `, idle),
			ContainSubstring("This is stock Karpenter with the companion v1.2.3. "+words), ContainSubstring("cannot be known from outside"),
			Not(ContainSubstring("has a Lease")),
		))
	},
		Entry("none", marks.Companion{}, `{"version": "v1.2.3", "onCompletion": false, "floors": false}`,
			"It only explains", apis.ReasonNotEvaluated, apis.ReasonHeldByCompanion),
		Entry("on-completion", marks.Companion{OnCompletion: true}, `{"version": "v1.2.3", "onCompletion": true, "floors": false}`,
			"It has --on-completion,", apis.ReasonAwaitingCompletion, apis.ReasonHeldByCompanion),
		Entry("both", marks.Companion{OnCompletion: true, Floors: true}, `{"version": "v1.2.3", "onCompletion": true, "floors": true}`,
			"It has --on-completion and --floors,", apis.ReasonAwaitingCompletion, apis.ReasonNodeGroupMinSizeReached),
	)

	It("tells of it in a cluster with no node, and not after cleanup", func() {
		stop := announceCompanion(marks.Companion{})
		create(Pool("web"))
		Expect(sh.field("why", "companion")).To(ContainSubstring("v1.2.3"))
		stop()
		sh.out("cleanup --timeout=1ms")
		Expect(sh.field("why", "companion")).To(BeEmpty())
	})

	It("takes Eligible for the simulation's verdict only from the extension", func() {
		announceCompanion(marks.Companion{})
		create(Pool("web"))
		join(NewMachine("web", "a", Consolidatable, Busy, reported(apis.ReasonEligible, "")))
		Expect(sh.out("why a")).To(MatchRegexp(`Reason: +NotEvaluated`))
		announceExtension()
		Expect(sh.out("why a")).To(MatchRegexp(`Reason: +Eligible`))
	})

	It("does not report a hold or a stamp as the user's do-not-disrupt", func() {
		announceCompanion(marks.Companion{OnCompletion: true})
		create(Pool("ci"))
		join(NewMachine("ci", "a", Consolidatable, Grace(time.Hour), withHold, Running(Pod(OnCompletion, withStamp))))
		Expect(sh.out("why a")).To(And(MatchRegexp(`Reason: +AwaitingCompletion`), Not(ContainSubstring("DoNotDisrupt"))))
	})

	Context("on a static pool", func() {
		var pool *v1.NodePool
		BeforeEach(func() {
			announceCompanion(marks.Companion{OnCompletion: true})
			pool = Pool("gpu", Replicas(3))
			create(pool)
			join(
				NewMachine("gpu", "first", Busy, Priority(10), withHold, atReplicasReported), NewMachine("gpu", "idle", atReplicasReported),
				NewMachine("gpu", "job", withHold, Running(Pod(Named("train"), OnCompletion, withStamp)), atReplicasReported),
			)
			keepStatus(pool)
		})

		It("plans by priority, and scales through the fence", func() {
			Expect(sh.field("plan gpu --replicas=2", "stock")).To(Equal("true"))
			Expect(sh.out("plan gpu --replicas=2")).To(And(MatchRegexp(`1 +first .*priority 10`), ContainSubstring("kubectl scale would not follow this order")))
			sh.out("scale gpu --replicas=2 --yes")
			Expect(deleted()).To(ConsistOf("first"))
			Expect(fresh(pool).Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
		})

		It("removes only with --stock, and refuses a stamped pod as a job", func() {
			Expect(sh.run("remove idle --dry-run")).To(failWith(3, "add --stock"))
			Expect(sh.run("remove idle --yes")).To(failWith(3, "add --stock"))
			Expect(sh.run("remove job --stock --yes")).To(failWith(3, "runs the on-completion pod default/train"))
			sh.out("remove idle --stock --dry-run")
			sh.out("remove idle --stock --yes")
			Expect(deleted()).To(ConsistOf("idle"))
		})
	})
})
