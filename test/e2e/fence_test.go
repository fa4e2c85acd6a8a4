package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

// fenceFault is what is killed while a fence stands.
type fenceFault struct {
	plugin, karpenter, companion bool
	// alone means that no companion runs.
	alone bool
}

var fenceFaults = []fenceFault{
	{plugin: true, alone: true},
	{karpenter: true, alone: true},
	{plugin: true, karpenter: true},
	{companion: true},
	{plugin: true, companion: true},
	{karpenter: true, companion: true},
	{plugin: true, karpenter: true, companion: true},
}

var _ = Describe("The fence, on stock Karpenter,", func() {
	BeforeEach(func() { needsStock("v1.8.0", "static pools") })
	crashKarpenter := func(meanwhile func(), flags ...string) {
		GinkgoHelper()
		Expect(local.KillController()).To(Succeed())
		meanwhile()
		Expect(local.StartController(ctx, flags...)).To(Succeed())
	}
	removal := func(named ...machine) string {
		return "remove --stock --yes --wait --ignore-not-found --probe-timeout=1s " + strings.Join(claimsOf(named...), " ")
	}
	specOfPool := func() string { return kubectl("get nodepool pool -o jsonpath={.spec}") }
	scaled := func(spec string, from, to int) string {
		return strings.Replace(spec, fmt.Sprintf(`"replicas":%d`, from), fmt.Sprintf(`"replicas":%d`, to), 1)
	}

	It("takes a named node and then one by priority, where stock would take the empty ones, and launches nothing", func() {
		startStock()
		m := staticPool(4, NodeLimit(8))
		place(m[1])
		place(m[2])
		kubectl("annotate nodeclaim %s %s=10", m[2].claim, apis.DeprovisioningPriorityAnnotationKey)
		before := specOfPool()

		Expect(kubectl("scaledown %s", removal(m[1]))).To(ContainSubstring("scaled from 4 to 3"))
		Expect(kubectl("scaledown scale pool --replicas=2 --yes --wait --probe-timeout=1s")).To(ContainSubstring("scaled from 3 to 2"))
		Consistently(history.Removed).Should(Equal(claimsOf(m[1], m[2])))
		Expect(history.Launched()).To(HaveLen(len(m)))
		Expect(specOfPool()).To(Equal(scaled(before, 4, 2)))
	})

	Context("under faults", Label("fence-faults"), func() {
		var runs int
		BeforeEach(func() {
			value := os.Getenv("FENCE_RUNS")
			if value == "" {
				Skip("FENCE_RUNS is not set; make conformance sets it")
			}
			runs, _ = strconv.Atoi(value)
			Expect(runs).To(BeNumerically(">", 0), "FENCE_RUNS is %q, but must be a positive number", value)
			startStock()
		})
		poolOnServer := func() *v1.NodePool {
			GinkgoHelper()
			pool := &v1.NodePool{}
			Expect(kube.Get(ctx, client.ObjectKey{Name: "pool"}, pool)).To(Succeed())
			return pool
		}
		// begin returns once the command has raised its fence. It bypasses kubectl, so that a kill reaches the plugin.
		begin := func(command string) *gexec.Session {
			GinkgoHelper()
			before := poolOnServer().Generation
			cmd := exec.Command(filepath.Join(bin, "kubectl-scaledown"), append(strings.Fields(command), "--kubeconfig="+local.Kubeconfig())...)
			session := lo.Must(gexec.Start(cmd, GinkgoWriter, GinkgoWriter))
			DeferCleanup(func() { session.Kill() })
			Eventually(poolOnServer).WithPolling(20 * time.Millisecond).ShouldNot(HaveField("Generation", before))
			return session
		}
		var companion companionProcess
		// restartCompanion does not wait out the Lease, so that each run has a companion that acts.
		restartCompanion := func() {
			GinkgoHelper()
			companion.kill()
			kubectl("delete lease scaledown-companion --namespace=kube-system --ignore-not-found")
			companion.start()
		}
		// strike returns once the command, or its repeat, has ended.
		strike := func(fault fenceFault, session *gexec.Session, command string) {
			GinkgoHelper()
			if fault.plugin {
				Eventually(session.Kill()).WithPolling(20 * time.Millisecond).Should(gexec.Exit())
			}
			if fault.companion {
				companion.kill()
			}
			if fault.karpenter {
				crashKarpenter(func() {})
			}
			if fault.companion {
				restartCompanion()
			}
			if fault.plugin {
				kubectl("scaledown %s", command)
			} else {
				Eventually(session).Should(gexec.Exit(0))
			}
		}

		It("takes exactly the named nodes through kill -9 of the plugin, of Karpenter and of the companion", func() {
			const size = 5
			companion = installCompanion("onCompletion=true", "floors=true")
			random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
			staticPool(size, NodeLimit(8))
			var removed []string
			var standing int
			for run := range runs {
				fault := fenceFaults[run%len(fenceFaults)]
				By(fmt.Sprintf("run %d of %d: %+v", run+1, runs, fault))
				if fault.alone {
					companion.kill()
				} else {
					restartCompanion()
				}
				kubectl("scale nodepool pool --replicas=%d", size)
				machines := settled("pool", size)
				Eventually(history.Launched).Should(HaveLen(size + len(removed)))
				if !fault.alone {
					Eventually(claims).Should(HaveEach(HaveField("Status.Conditions", ContainElement(HaveField("Type", apis.ConditionTypeDisruptionBlocked)))))
				}
				before := specOfPool()
				named := lo.Map(random.Perm(size)[:1+random.IntN(2)], func(i, _ int) machine { return machines[i] })
				// Stock would take the empty nodes.
				for _, m := range named {
					place(m)
				}

				session := begin(removal(named...))
				// This picks the moment of the fault, and waits for nothing.
				time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
				if lo.HasKey(poolOnServer().Annotations, marks.FenceAnnotationKey) {
					standing++
				}
				strike(fault, session, removal(named...))

				launched := size + len(removed)
				removed = slices.Concat(removed, claimsOf(named...))
				Eventually(history.Removed).Should(ContainElements(removed))
				Consistently(history.Removed).Should(ConsistOf(removed))
				Expect(history.Launched()).To(HaveLen(launched))
				Expect(specOfPool()).To(Equal(scaled(before, size, size-len(named))))
				Expect(poolOnServer().Annotations).NotTo(HaveKey(marks.FenceAnnotationKey))
			}
			Expect(standing).To(BeNumerically(">=", runs/2), "too few faults came while the fence stood")
			AddReportEntry("fence", fmt.Sprintf("exactly the named nodes in %d of %[1]d runs; in %d the fault came while the fence stood", runs, standing))
		})

		It("keeps TerminateFirstDrift from emptying the pool after an interruption, until cleanup lifts it", func() {
			needsStock("v1.15.0", "TerminateFirstDrift")
			m := staticPool(3)
			crashKarpenter(func() {
				Eventually(begin(removal(m[0])).Kill()).Should(gexec.Exit())
				edit("pool", NewTemplate)
			}, "--feature-gates=StaticCapacity=true,TerminateFirstDrift=true")
			Eventually(func() string { return kubectl("scaledown why") }).Should(And(
				MatchRegexp(`(BudgetExhausted|NodeLimitReached) +drifted`), ContainSubstring("until its fence is lifted"),
			))
			// Two turns of core's disruption loop.
			Consistently(history.Removed).WithTimeout(25 * time.Second).Should(BeEmpty())

			Expect(kubectl("scaledown cleanup --timeout=1s")).To(ContainSubstring("It keeps " + m[0].node))
			Eventually(history.Removed).ShouldNot(BeEmpty())
		})
	})
})
