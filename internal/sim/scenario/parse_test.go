package scenario

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
)

var _ = Describe("Parse", func() {
	const sample = `version: 1
description: A sample.
steps:
  - >-
    kubectl get
    pods
controllerFlags: [--log-level=debug]
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {script: "echo ${HOME}"}}
`
	DescribeTable("reads a file however it was saved, with its manifests first", func(text string) {
		Expect(parse(text)).To(Equal(&Scenario{
			Description:     "A sample.",
			ControllerFlags: []string{"--log-level=debug"},
			setupSteps:      1,
			steps: []step{
				{line: 9, action: applyAction{verbatim: true, manifests: []manifest{{
					kind: "ConfigMap", name: "c",
					json: `{"apiVersion":"v1","data":{"script":"echo ${HOME}"},"kind":"ConfigMap","metadata":{"name":"c"}}`,
				}}}},
				{line: 4, action: kubectlAction{command: command{"get", "pods"}}},
			},
		}))
	},
		Entry("plain", sample),
		Entry("CRLF", strings.ReplaceAll(sample, "\n", "\r\n")),
		Entry("byte order mark", "\ufeff"+sample),
		Entry("UTF-16", lo.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample))),
		Entry("trailing separator", sample+"---\n"),
	)

	DescribeTable("refuses a file", func(text, message string) {
		Expect(parse(text)).Error().To(MatchError(HavePrefix(message)))
	},
		Entry("empty", "# nothing\n", "s.yaml: the file is empty"),
		Entry("oversized", strings.Repeat("#", maxBytes+1), "s.yaml: larger than the limit of 1 MiB"),
		Entry("endless through an alias", "a: &a [*a]", "s.yaml:1: a"+strings.Repeat("[0]", 64)+": over the limit of 64 levels"),
		Entry("in an old encoding", "version: 1\n# caf\xe9", "s.yaml:2: this is not UTF-8"),
		Entry("with an escape in a key", "version: 1\n\"\\e[2J\": 1", `s.yaml:2: \x1b[2J: unknown field`),
		Entry("not YAML", "version: 1\n\tsteps:", "s.yaml: yaml: line 2"),
		Entry("a list", "- a", "s.yaml:1: want a mapping with version and steps, got a list"),
		Entry("second document", "version: 1\n---\nkind: Pod", "s.yaml:2: a second YAML document"),
		Entry("no version", "steps: []", `s.yaml:1: missing field "version"`),
		Entry("future version", "new: 1\nversion: 2", "s.yaml:2: version: this release reads version 1, not 2"),
		Entry("no steps", "version: 1", `s.yaml:1: missing field "steps"`),
		Entry("unknown field", "version: 1\nstep: []", "s.yaml:2: step: unknown field; want one of companion, controllerFlags,"),
		Entry("duplicate key", "version: 1\nversion: 1", "s.yaml:2: version: duplicate key; line 1 has it too"),
		Entry("manifest without kind", "version: 1\nmanifests:\n- {apiVersion: v1}", `s.yaml:3: manifests[0]: missing field "kind"`),
		Entry("flag and value apart", "version: 1\ncontrollerFlags: [--a b]", "s.yaml:2: controllerFlags[0]: want one flag"),
		Entry("another kubeconfig", "version: 1\ncontrollerFlags: [-kubeconfig=x]", "s.yaml:2: controllerFlags[0]: -kubeconfig is not allowed"),
		Entry("another kubeconfig for the companion", "version: 1\ncompanion: {flags: [--kubeconfig=x]}", "s.yaml:2: companion.flags[0]: --kubeconfig is not allowed"),
		Entry("companion as a switch", "version: 1\ncompanion: true", "s.yaml:2: companion: want a mapping, got true"),
	)

	DescribeTable("names a slip that breaks the syntax", func(text, cause string) {
		Expect(parse(text)).Error().To(MatchError(HaveSuffix(cause)))
	},
		Entry(nil, "```yaml\n"+sample+"```", "(line 1 has a Markdown fence; remove it)"),
		Entry(nil, strings.ReplaceAll(sample, "  ", "\t"), "(line 4 is indented with a tab; use spaces)"),
		Entry(nil, strings.Replace(sample, ": ", ":\u00a0", 1), "(line 1 has a no-break space; use a plain one)"),
	)

	DescribeTable("reads whether the companion runs, and how", func(field string, want *Companion) {
		Expect(parse("version: 1\nsteps: [wait: 1s]\n" + field)).To(HaveField("Companion", Equal(want)))
	},
		Entry(nil, "", (*Companion)(nil)),
		Entry(nil, "companion: {}", &Companion{}),
		Entry(nil, "companion: {flags: [--floors]}", &Companion{Flags: []string{"--floors"}}),
	)

	DescribeTable("refuses a step", func(text, message string) {
		Expect(parse(preamble + text)).Error().To(MatchError(HavePrefix("s.yaml:5: steps[2]" + message)))
	},
		Entry(nil, "wait: 5", ".wait: want a positive duration such as 30s or 2m, got 5"),
		Entry(nil, "{wait: 5s, pick: {as: a}}", ": a step is a kubectl line or exactly one of apply, expect, jobs, measure, pick, wait"),
		Entry(nil, "pick: {as: one}", `.pick.as: the name "one" is already defined`),
		Entry(nil, "pick: {as: a.b}", ".pick.as: want a name of lower-case"),
		Entry(nil, "pick: {as: a, except: a}", `.pick.except: no earlier pick defines the name "a"`),
		Entry(nil, "pick: {as: a, count: 1.5}", ".pick.count: want a whole number, 1 or more, got 1.5"),
		Entry(nil, "pick: {as: a, state: full}", `.pick.state: want one of busy, idle, got "full"`),
		Entry(nil, "pick: {as: a, hosting: a b}", ".pick.hosting: want a label selector"),
		Entry(nil, "expect: {gone: one}", `.expect: missing field "within" or "for"`),
		Entry(nil, "expect: {for: 1s}", ".expect: nothing is expected"),
		Entry(nil, "expect: {for: 1s, gone: []}", ".expect.gone: the list is empty"),
		Entry(nil, "expect: {for: 1s, order: [one]}", ".expect.order: an order needs two names"),
		Entry(nil, "expect: {for: 1s, output: {of: ls -l, contains: a}}", ".expect.output.of: want a kubectl command"),
		Entry(nil, `apply: [{spec: {nodeName: "${two.node}"}}]`, `.apply[0].spec.nodeName: "two" stands for 2 nodes`),
		Entry(nil, "kubectl get node/${two.node}", `: "two" stands for 2 nodes`),
		Entry(nil, "kubectl get node ${three}", `: no earlier pick defines the name "three"`),
		Entry(nil, `kubectl patch pod a -p '{"a": 1}'`, `: YAML reads ": " as a key`),
		Entry(nil, "kubectl get 'pods", ": splitting the command"),
		Entry(nil, "kubectl get pods | wc", `: "|" needs a shell`),
		Entry(nil, "kubectl get pods --kubeconfig=x", ": --kubeconfig is not allowed"),
		Entry(nil, "kubectl --context x get pods", ": --context is not allowed"),
		Entry(nil, "kubectl get pods -As x", ": -s is not allowed"),
		Entry(nil, "kubectl get pods --client_key=x", ": --client-key is not allowed"),
		Entry(nil, "kubectl create -f x", ": -f is not allowed"),
		Entry(nil, "kubectl -n get config view", ": kubectl config is not allowed"),
		Entry(nil, "kubectl -v get config view", ": put the verb first"),
	)

	It("keeps a date in a manifest as it was written", func() {
		a := parseStep[applyAction]("apply: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {day: 2030-01-31}}]")
		Expect(a.manifests[0].json).To(ContainSubstring(`"day":"2030-01-31"}`))
	})

	const staticPool = "apply: [{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: p}, spec: {replicas: 1, template: %s}}]"
	DescribeTable("warns of what the simulator cannot play", func(step, harmless, warning string) {
		Expect(parse(preamble + step)).To(HaveField("Warnings", ConsistOf(And(HavePrefix("s.yaml:5: steps[2]"), HaveSuffix(warning)))))
		Expect(parse(preamble + harmless)).To(HaveField("Warnings", BeEmpty()))
	},
		Entry(nil, "kubectl taint node ${one.node} a=b:NoExecute", "kubectl taint node ${one.node} a:NoExecute-", noTaintEviction),
		Entry(nil, "kubectl autoscale deployment web --max=3", "kubectl scale deployment web --replicas=3", noMetrics),
		Entry(nil, "apply: [{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}}]", "wait: 1s", noMetrics),
		Entry(nil, fmt.Sprintf(staticPool, "{spec: {requirements: [{key: kubernetes.io/os}]}}"),
			fmt.Sprintf(staticPool, "{spec: {requirements: [{key: node.kubernetes.io/instance-type}]}}"), noInstanceType),
	)

	It("reports every problem at once", func() {
		Expect(parse(preamble + "wait: a\n- wait: b")).Error().To(MatchError(MatchRegexp(`^s.yaml:5: .*\ns.yaml:6: .*$`)))
	})

	DescribeTable("fills names into commands", func(line, want string) {
		Expect(parseStep[kubectlAction](line).describe(newState().picks)).To(Equal("$ " + want))
	},
		Entry(nil, "kubectl -n x get nodeclaim ${two} -ojson", "kubectl -n x get nodeclaim b c -ojson"),
		Entry(nil, "kubectl get node/${one.node}", "kubectl get node/node-a"),
		Entry(nil, `kubectl annotate pod p "k=$${one} too"`, "kubectl annotate pod p 'k=${one} too'"),
	)
})
