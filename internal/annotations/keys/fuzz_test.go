package keys_test

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

func addSeeds(f *testing.F, seeds ...string) {
	for _, seed := range append(seeds, "", " ", "+", "a\nb", "\xff", strings.Repeat("é", 2000)) {
		f.Add(seed)
	}
}

// plainSpelling is the contract's rule: spaces around a value, letter case and a leading + make no difference.
func plainSpelling(value string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(value)), "+")
}

// expectProblems wants, for an unusable value only, one problem that fits an event and names the key and the value.
func expectProblems(g Gomega, problems []keys.Problem, key, value string, usable bool) {
	if usable {
		g.Expect(problems).To(BeEmpty())
		return
	}
	g.Expect(problems).To(ConsistOf(And(HaveField("Key", key), HaveField("Value", value))))
	message := problems[0].String()
	g.Expect(message).To(And(HavePrefix(key), Not(ContainSubstring("\n")), Satisfy(utf8.ValidString)))
	g.Expect(len(message)).To(BeNumerically("<=", 1024))
	if len(value) <= 64 {
		g.Expect(message).To(ContainSubstring(strconv.Quote(value)))
	}
}

// wholeNumber reads a number of any size, and reports whether it lies in the range.
func wholeNumber(value string, least, most int64) (int64, bool) {
	n, ok := new(big.Int).SetString(strings.TrimSpace(value), 10)
	if !ok || !n.IsInt64() || n.Int64() < least || n.Int64() > most {
		return 0, false
	}
	return n.Int64(), true
}

func FuzzPriority(f *testing.F) {
	const key = "karpenter.sh/deprovisioning-priority"
	addSeeds(f, "100", " +7 ", "-2147483648", "2147483648", "++1", "+-1", "1.5", "0x10", "1_000")
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		want, usable := wholeNumber(value, math.MinInt32, math.MaxInt32)
		node := keys.Reader{}.Node(map[string]string{key: value})
		g.Expect(node.HasPriority).To(BeTrue())
		g.Expect(node.Priority).To(BeEquivalentTo(want))
		expectProblems(g, node.Problems, key, value, usable)
	})
}

func FuzzPodKeys(f *testing.F) {
	const ours, theirs = "karpenter.sh/safe-to-evict", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	addSeeds(f, "on-completion", " On-Completion", "on-complete", "TRUE", "+false", "++true", "yes")
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		word := plainSpelling(value)
		isSwitch := word == "true" || word == "false"
		for _, honor := range []bool{false, true} {
			read := func(key string, options ...PodOption) keys.Pod {
				return keys.Reader{HonorAutoscaler: honor}.Pod(Pod(append(options, Annotated(key, value))...))
			}
			for _, key := range []string{ours, theirs} {
				pod := read(key)
				// A typo under our own key kills no job.
				g.Expect(pod.OnCompletion(keys.Pool{})).To(Equal(word == "on-completion" || key == ours && !isSwitch))
				g.Expect(pod.DoNotDisruptKey).To(Equal(lo.Ternary(word == "false" && (key == ours || honor), key, "")))
				expectProblems(g, pod.Problems, key, value, isSwitch || word == "on-completion")
				g.Expect(read(key, Daemon).OnCompletion(keys.Pool{})).To(BeFalse())
			}
			for _, key := range []string{"karpenter.sh/skip-reschedule", "cluster-autoscaler.kubernetes.io/skip-reschedule"} {
				pod := read(key)
				g.Expect(pod.SkipReschedule).To(Equal(word == "true"))
				expectProblems(g, pod.Problems, key, value, isSwitch)
			}
		}
	})
}

func restarting(policy corev1.RestartPolicy) PodOption {
	return func(pod *corev1.Pod) { pod.Spec.RestartPolicy = policy }
}

func FuzzJobsRunToCompletion(f *testing.F) {
	const key = "karpenter.sh/jobs-run-to-completion"
	addSeeds(f, "true", "FALSE ", "+Any-Owner", "any-onwer", "any_owner")
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		word, pool := plainSpelling(value), keys.Reader{}.Pool(map[string]string{key: value})
		isSwitch := word == "true" || word == "false"
		expectProblems(g, pool.Problems, key, value, isSwitch || word == "any-owner")
		protects := func(options ...PodOption) bool { return keys.Reader{}.Pod(Pod(options...)).OnCompletion(pool) }
		g.Expect(protects(OfJob, restarting(corev1.RestartPolicyNever))).To(Equal(word != "false"))
		// A typo counts as any-owner, which protects most.
		g.Expect(protects(restarting(corev1.RestartPolicyNever))).To(Equal(!isSwitch))
		g.Expect(protects(OfReplicaSet, restarting(corev1.RestartPolicyOnFailure))).To(Equal(!isSwitch))
		g.Expect(protects(restarting(corev1.RestartPolicyAlways))).To(BeFalse())
		g.Expect(protects(Daemon, restarting(corev1.RestartPolicyNever))).To(BeFalse())
	})
}

// poolKeyRules say for each key what an unusable value must count as, and how to write a usable one back.
var poolKeyRules = map[string]struct {
	safe  func(keys.Pool) bool
	write func(keys.Pool) string
}{
	"karpenter.sh/jobs-run-to-completion": {
		safe: func(p keys.Pool) bool {
			return keys.Reader{}.Pod(Pod(OfJob)).OnCompletion(p) && keys.Reader{}.Pod(Pod(restarting(corev1.RestartPolicyNever))).OnCompletion(p)
		},
		write: func(p keys.Pool) string {
			return lo.Ternary(p.AnyOwner, "any-owner", strconv.FormatBool(p.JobsRunToCompletion))
		},
	},
	"karpenter.sh/max-completion-wait": {
		safe: func(p keys.Pool) bool { return p.MaxCompletionWait != nil && p.MaxCompletionWait.Duration == nil },
		write: func(p keys.Pool) string {
			if p.MaxCompletionWait.Duration == nil {
				return "Never"
			}
			return p.MaxCompletionWait.String()
		},
	},
	"karpenter.sh/atomic-scale-down": {
		safe:  func(p keys.Pool) bool { return p.GroupsUnknown },
		write: func(p keys.Pool) string { return strconv.FormatBool(p.Atomic) },
	},
	"karpenter.sh/atomic-group-label": {
		safe:  func(p keys.Pool) bool { return p.GroupsUnknown },
		write: func(p keys.Pool) string { return p.GroupLabel },
	},
	"karpenter.sh/replace-after": {
		safe: func(p keys.Pool) bool { return p.Rollout == keys.Rollout{} },
		write: func(p keys.Pool) string {
			return lo.Ternary(p.Rollout.ReplaceAfter > 0, p.Rollout.ReplaceAfter.String(), p.Rollout.ReplaceBefore.Format(time.RFC3339))
		},
	},
	"karpenter.sh/rollout-domain-label": {
		safe:  func(p keys.Pool) bool { return p.Rollout.PaceUnknown },
		write: func(p keys.Pool) string { return p.Rollout.DomainLabel },
	},
	"karpenter.sh/rollout-pause": {
		safe:  func(p keys.Pool) bool { return p.Rollout.PaceUnknown },
		write: func(p keys.Pool) string { return p.Rollout.Pause.String() },
	},
	"karpenter.sh/drain-past-busy-pdbs": {
		safe:  func(p keys.Pool) bool { return p.Rollout.BusyFor == 0 },
		write: func(p keys.Pool) string { return p.Rollout.BusyFor.String() },
	},
	"karpenter.sh/rollout-window": {
		safe:  func(p keys.Pool) bool { return !p.Brakes.RolloutWindow.Set() },
		write: func(p keys.Pool) string { return p.Brakes.RolloutWindow.Text },
	},
	"karpenter.sh/max-removal-rate": {
		safe:  func(p keys.Pool) bool { return p.Brakes.Rate.Nodes == 0 },
		write: func(p keys.Pool) string { return p.Brakes.Rate.String() },
	},
	"karpenter.sh/min-nodes": {
		safe:  func(p keys.Pool) bool { return p.FloorsUnknown },
		write: func(p keys.Pool) string { return strconv.Itoa(p.MinNodes) },
	},
	"karpenter.sh/min-resources": {
		safe: func(p keys.Pool) bool { return p.FloorsUnknown },
		write: func(p keys.Pool) string {
			return strings.Join(lo.MapToSlice(p.MinResources, func(name corev1.ResourceName, amount resource.Quantity) string {
				return string(name) + "=" + amount.String()
			}), ",")
		},
	},
}

func FuzzPoolKeys(f *testing.F) {
	addSeeds(f, "true", " False", "any-owner", "+1H30m", "-1h", "2d", "NEVER", "example.com/Rack", "rack=a", "3", "-1", "2147483648",
		"CPU = +64, memory=256Gi,nvidia.com/gpu=8", "cpu=1,cpu=2", "cpus=1", "cpu=1e999999999", "hugepages-2Mi=.5Gi", "59s", "2030-01-31T02:00:00.5+01:00",
		"6/1h", "0 2 * * sat for 4h in Europe/Berlin; @daily for 1m")
	f.Fuzz(func(t *testing.T, value string) {
		g := NewWithT(t)
		for key, rule := range poolKeyRules {
			read := func(value string) keys.Pool { return keys.Reader{}.Pool(map[string]string{key: value}) }
			pool := read(value)
			g.Expect(keys.Reader{Stock: true}.Pool(map[string]string{key: value})).To(BeZero())
			copied := keys.Reader{}.Pool(pool.ForDrains())
			g.Expect(copied).To(equalKeys(keys.Pool{
				JobsRunToCompletion: pool.JobsRunToCompletion, AnyOwner: pool.AnyOwner, MaxCompletionWait: pool.MaxCompletionWait,
			}), "the copy on a NodeClaim protects as the pool did")
			if len(pool.Problems) > 0 {
				expectProblems(g, pool.Problems, key, value, false)
				g.Expect(rule.safe(pool)).To(BeTrue(), key)
				continue
			}
			g.Expect(pool.GroupsUnknown || pool.FloorsUnknown || pool.Rollout.PaceUnknown).To(BeFalse(), key)
			g.Expect(read(" "+value+"\n")).To(equalKeys(pool), key)
			g.Expect(read(rule.write(pool))).To(equalKeys(pool), key)
			expectInRange(g, pool, value)
		}
	})
}

func expectInRange(g Gomega, pool keys.Pool, value string) {
	if pool.GroupLabel != "" {
		g.Expect(content.IsLabelKey(pool.GroupLabel)).To(BeEmpty())
	}
	g.Expect(pool.Rollout.ReplaceAfter).To(Or(BeZero(), BeNumerically(">=", time.Minute)))
	if pool.MinNodes != 0 {
		want, _ := wholeNumber(value, 0, math.MaxInt32)
		g.Expect(pool.MinNodes).To(BeEquivalentTo(want))
	}
	g.Expect(slices.ContainsFunc(lo.Values(pool.MinResources), func(amount resource.Quantity) bool { return amount.Sign() < 0 })).To(BeFalse())
	g.Expect(lo.FromPtr(lo.FromPtrOr(pool.MaxCompletionWait, v1.NillableDuration{}).Duration)).To(BeNumerically(">=", 0))
}
