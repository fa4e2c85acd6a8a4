package scenario

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/samber/lo"

	"github.com/karpenter-scaledown/scaledown/internal/version"
)

const (
	traceHeader = "arrival,duration,cpu\n"
	oneJob      = traceHeader + "0,1,1\n"
)

// folder holds a scenario's steps and its traces.
type folder struct {
	steps  string
	traces []string
}

// write returns the path of the scenario. The traces are 0.csv, 1.csv and so on.
func (f folder) write(dir string) string {
	for i, trace := range f.traces {
		lo.Must0(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.csv", i)), []byte(trace), 0o600))
	}
	path := filepath.Join(dir, "s.yaml")
	lo.Must0(os.WriteFile(path, []byte("version: 1\nsteps:\n"+f.steps), 0o600))
	return path
}

// numbered repeats a text, with the number of the repeat in place of each @.
func numbered(text string, times int) string {
	return strings.Join(lo.Times(times, func(i int) string { return strings.ReplaceAll(text, "@", fmt.Sprint(i)) }), "")
}

func withData(data string) folder {
	return folder{steps: "- apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: " + data + "}]\n"}
}

func withAliases(step string, times int) folder {
	return folder{steps: "- &step " + step + "\n" + strings.Repeat("- *step\n", times-1)}
}

func withTrace(trace string, times int) folder {
	return folder{steps: strings.Repeat("- jobs: {trace: 0.csv}\n", times), traces: []string{trace}}
}

// doubling defines the anchors a0 to a40, each of which uses the one before twice.
func doubling(format string) folder {
	levels := lo.Times(40, func(i int) string { return fmt.Sprintf("&a%d "+format, i+1, i, i) })
	return withData("[&a0 {k: v}, " + strings.Join(levels, ", ") + "]")
}

var _ = Describe("scaledown-sim check, with 500 MiB and 5 seconds of CPU,", Ordered, ContinueOnFailure, func() {
	const read = ": ok\n"
	repeat := strings.Repeat
	var program string

	BeforeAll(func() {
		// As in the end-to-end specs, other binaries show that an entry fails without the change that it is about.
		if other := os.Getenv("E2E_BIN"); other != "" {
			program = filepath.Join(other, "scaledown-sim")
			return
		}
		program = lo.Must(gexec.Build(version.Module+"/cmd/scaledown-sim", "-ldflags=-w"))
		DeferCleanup(gexec.CleanupBuildArtifacts)
	})

	DescribeTable("reads or refuses", func(ctx context.Context, files func() folder, want string) {
		const capped = `ulimit -c 0 && ulimit -d 512000 && ulimit -t 5 && exec "$0" check "$1"`
		cmd := exec.CommandContext(ctx, "sh", "-c", capped, program, files().write(GinkgoT().TempDir()))
		// Each thread's stack counts against the cap, so their number must not depend on the machine.
		cmd.Env = append(os.Environ(), "GOMAXPROCS=2")
		output, _ := cmd.CombinedOutput()
		GinkgoWriter.Println("CPU time:", cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		start := fmt.Sprintf("%.1000s", output)
		Expect(cmd.ProcessState.ExitCode()).To(Equal(lo.Ternary(want == read, 0, 1)), "%s: %s", cmd.ProcessState, start)
		Expect(start).To(ContainSubstring(want))
		if want != read {
			Expect(len(output)).To(BeNumerically("<", 10_000))
		}
	},
		Entry("many aliases of a long text", func() folder {
			return withData("[&a " + repeat("x", 90_000) + repeat(", *a", 10_000) + "]")
		}, "limit of 4 MiB of text"),
		Entry("aliases of a text that grows as JSON", func() folder { return withData("[&a " + repeat("<", 1_000_000) + ", *a, *a, *a]") }, read),
		Entry("nested aliases", func() folder { return doubling("[*a%d, *a%d]") }, "limit of 100000 values"),
		Entry("nested merge keys", func() folder { return doubling("{<<: [*a%d, *a%d]}") }, "limit of 100000 values"),
		Entry("a wide list that holds itself", func() folder { return withData("&a [" + repeat("*a,", 300_000) + "]") }, "limit of 100000 values"),
		Entry("deep nesting", func() folder { return withData(repeat("[", 9_000) + repeat("]", 9_000)) }, "limit of 64 levels"),
		Entry("a long key above a list", func() folder { return withData("{? " + repeat("k", 100_000) + " : [" + repeat("1,", 25_000) + "]}") }, read),
		Entry("long keys on every level above a list", func() folder {
			return withData(repeat("{"+repeat("k", 1_000)+": ", 55) + "[" + repeat("1,", 90_000) + "]" + repeat("}", 55))
		}, read),
		Entry("many keys", func() folder { return withData("{" + numbered("k@: v,", 45_000) + "}") }, "45000 keys, over the limit of 2000"),
		Entry("many mappings with the most keys", func() folder {
			return withData("[&a {" + numbered(repeat("k", 70)+"@: v,", 2_000) + "}" + repeat(", *a", 23) + "]")
		}, read),
		Entry("the most values that fit in a file", func() folder { return withData("[" + repeat("{a},", 260_000) + "]") }, "limit of 100000 values"),
		Entry("the most keys that fit in a file", func() folder { return withData("{" + repeat("a,", 520_000) + "}") }, "limit of 2000"),
		Entry("a long prefix for many tags", func() folder {
			return folder{steps: "- wait: 1s\n...\n%TAG !a! " + repeat("x", 400_000) + "\n--- [" + repeat("!a!b c,", 80_000) + "]"}
		}, "no use for %TAG"),
		Entry("many steps", func() folder { return folder{steps: repeat("- wait: 1s\n", 33_000)} }, read),
		Entry("many mistakes with long values", func() folder { return withAliases("kubectl get ${"+repeat("x", 100_000)+"}", 40) }, "no earlier pick"),
		Entry("a long unknown anchor", func() folder { return folder{steps: "- *" + repeat("x", 1_000_000)} }, "unknown anchor"),
		Entry("commands of many words", func() folder { return withAliases("kubectl get"+repeat(" a", 500_000), 4) }, read),
		Entry("commands of many flags", func() folder { return withAliases("kubectl get -"+repeat("a", 1_000_000), 4) }, read),
		Entry("a selector with many mistakes", func() folder {
			return folder{steps: "- pick: {as: a, hosting: 'a in (" + numbered("-@,", 100_000) + ")'}"}
		}, "limit of 4 KiB for a selector"),
		Entry("many long selectors", func() folder {
			return withAliases("{expect: {for: 1s, jobsSucceeded: {count: 1, selector: 'a"+repeat(",a", 2_000)+"'}}}", 1_000)
		}, read),
		Entry("many steps of seeded jobs", func() folder {
			return withAliases("{jobs: {phases: [{for: 1m, perMinute: 20000, duration: 1s, cpu: 1}]}}", 5_000)
		}, "limit of 100000 jobs in all"),
		Entry("jobs that arrive faster than time passes", func() folder {
			return folder{steps: "- jobs: {phases: [{for: 1ns, perMinute: 1000000000000000, duration: 1s, cpu: 1}]}"}
		}, "limit of 1000000000"),
		Entry("one full trace many times", func() folder { return withTrace(traceHeader+repeat("0,1,1\n", 20_000), 200) }, "limit of 100000 jobs in all"),
		Entry("the most jobs, in the form that takes longest", func() folder {
			return withTrace(traceHeader+repeat("31.1.2030 09:00 UTC,0:01:30,1.5E+00\n", 20_000), 5)
		}, read),
		Entry("many traces", func() folder {
			return folder{steps: numbered("- jobs: {trace: @.csv}\n", 501), traces: lo.Times(501, func(int) string { return repeat("cpu\n", 200) + oneJob })}
		}, "limit of 500 steps with a trace"),
		Entry("many title lines", func() folder { return withTrace(repeat("a\n", 1<<20)+oneJob, 1) }, "limit of 200 lines above the header"),
		Entry("wide title lines", func() folder { return withTrace(repeat(repeat(",", 60_000)+"a\n", 69)+oneJob, 200) }, "limit of 16 MiB of traces"),
		Entry("many empty rows", func() folder { return withTrace(oneJob+repeat(",\n", 2_000_000), 200) }, "limit of 16 MiB of traces"),
		Entry("a wide row", func() folder { return withTrace(oneJob+"0,1,1"+repeat(",", 4_000_000), 200) }, "limit of 64 KiB in one row"),
		Entry("a wide header", func() folder { return withTrace(repeat("a,", 2_000_000)+oneJob, 200) }, "limit of 64 KiB in one row"),
		Entry("long numbers", func() folder {
			return withTrace(traceHeader+repeat("1."+repeat("0", 60_000)+",1,1\n", 69), 200)
		}, "limit of 16 MiB of traces"),
	)
})

// BenchmarkCheck reads and sums up files of a usual size, and of ten times that.
func BenchmarkCheck(b *testing.B) {
	const deployment = "- apply: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web-@}, spec: *spec}]\n" +
		"- kubectl scale deployment web-@ --replicas=3\n- expect: {within: 1m, nodes: {count: @}}\n"
	const first = "- apply: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: &spec {selector: {matchLabels: {app: web}}, " +
		"template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}}}]\n"
	for _, kind := range []struct {
		name  string
		usual int
		files func(size int) folder
	}{
		{"steps", 300, func(size int) folder { return folder{steps: first + numbered(deployment, size/3)} }},
		{"keys", 200, func(size int) folder { return withData("{" + numbered("key-@: value,", size) + "}") }},
		{"jobs", 2_000, func(size int) folder { return withTrace(traceHeader+numbered("@.5,90,500m\n", size), 1) }},
		{"traces", 10, func(size int) folder { return withTrace(traceHeader+numbered("@.5,90,500m\n", 1_000), size) }},
	} {
		for _, size := range []int{kind.usual, 10 * kind.usual} {
			b.Run(fmt.Sprintf("%s=%d", kind.name, size), func(b *testing.B) {
				path := kind.files(size).write(b.TempDir())
				b.ReportAllocs()
				for b.Loop() {
					lo.Must(Load(path)).Summary()
				}
			})
		}
	}
}
