package scenario

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	formatVersion     = 1
	defaultPickWithin = time.Minute
)

// Parse reads and checks a scenario. Its error has one line for each problem, which names the file, line and field.
func Parse(file string, r io.Reader) (*Scenario, error) {
	root, err := readDocument(file, r)
	if err != nil {
		return nil, err
	}
	// The version goes first: a later format's fields would otherwise be reported as mistakes.
	checkVersion(root)
	if len(root.problems) > 0 {
		return nil, errors.Join(root.problems...)
	}
	p := parser{counts: map[string]int{}, seen: &seen{}}
	s := &Scenario{}
	var boot, setup []step
	root.mapping(fields{
		"version":         func(value) {},
		"description":     func(v value) { s.Description = strings.TrimSpace(v.text()) },
		"controllerFlags": func(v value) { s.ControllerFlags = programFlags(v) },
		"companion":       func(v value) { s.Companion = companion(v) },
		"seed":            func(v value) { s.Seed = uint64(v.atLeast(0)) },
		"nodeBootDelay":   func(v value) { boot = []step{bootDelay(v)} },
		"manifests": func(v value) {
			if manifests := parseManifests(v.list()); len(manifests) > 0 {
				setup = []step{{line: v.node.Line, action: applyAction{manifests: manifests, verbatim: true}}}
			}
		},
		"steps": func(v value) {
			for _, item := range v.items() {
				if v.stopped {
					break
				}
				s.steps = append(s.steps, step{line: item.node.Line, action: p.action(item)})
			}
		},
	}, "steps")
	if len(root.problems) > 0 {
		return nil, errors.Join(root.problems...)
	}
	s.steps, s.setupSteps, s.Warnings = slices.Concat(boot, setup, s.steps), len(boot)+len(setup), root.warnings
	return s, nil
}

func checkVersion(root value) {
	if !root.is("!!map", "a mapping with version and steps") {
		return
	}
	v, ok := root.field("version")
	if !ok {
		root.failf(`missing field "version"; add "version: %d"`, formatVersion)
	} else if version := v.atLeast(1); version > formatVersion {
		v.failf("this release reads version %d, not %d; upgrade scaledown-sim", formatVersion, version)
	}
}

func companion(v value) *Companion {
	c := &Companion{}
	v.mapping(fields{"flags": func(v value) { c.Flags = programFlags(v) }})
	return c
}

func programFlags(v value) []string {
	var flags []string
	for _, item := range v.list() {
		flag := item.text()
		name, _, _ := strings.Cut(flag, "=")
		switch {
		case flag == "":
		case !strings.HasPrefix(name, "-") || strings.Contains(name, " "):
			item.mismatch("one flag, written --name=value")
		case strings.TrimLeft(name, "-") == "kubeconfig":
			item.failf("%s is not allowed: %s", name, ownClusterOnly)
		}
		flags = append(flags, flag)
	}
	return flags
}

func parseManifests(items []value) []manifest {
	var manifests []manifest
	for _, v := range items {
		if !v.is("!!map", "a Kubernetes object") {
			continue
		}
		var object unstructured.Unstructured
		if err := v.node.Decode(&object.Object); err != nil {
			v.failf("%v", err)
			continue
		}
		for _, field := range [][2]string{{"apiVersion", object.GetAPIVersion()}, {"kind", object.GetKind()}, {"metadata.name", object.GetName()}} {
			if field[1] == "" {
				v.failf("missing field %q, or it is not text", field[0])
			}
		}
		data, err := json.Marshal(object.Object)
		if err != nil {
			v.failf("not a Kubernetes object; put keys that are not text in quotes (%v)", err)
		}
		warnOfManifest(v, &object)
		manifests = append(manifests, manifest{kind: object.GetKind(), name: object.GetName(), json: string(data)})
	}
	return manifests
}

// parser reads steps in order, since each may use only the names that earlier ones picked.
type parser struct {
	// counts holds how many nodes each name stands for.
	counts map[string]int
	seen   *seen
}

// seen is what else the earlier steps held.
type seen struct {
	phases  int
	measure bool
	// jobs counts those of a phase by their mean.
	jobs       float64
	traces     int
	traceBytes int64
}

func (p parser) action(v value) action {
	if v.node.ShortTag() == "!!str" {
		return kubectlAction{command: p.command(v)}
	}
	var a action
	kinds := fields{
		"apply":   func(v value) { a = p.apply(v) },
		"expect":  func(v value) { a = p.expect(v) },
		"jobs":    func(v value) { a = p.jobs(v) },
		"measure": func(v value) { p.checkMeasure(v); a = measureAction{} },
		"pick":    func(v value) { a = p.pick(v) },
		"wait":    func(v value) { a = waitAction{duration: v.duration()} },
	}
	switch entries := v.entries(); {
	case len(entries) != 1:
		v.failf("a step is a kubectl line or exactly one of %s", kinds)
	case strings.HasPrefix(entries[0].key.node.Value, "kubectl "):
		v.failf(`YAML reads ": " as a key; put the command on its own line after "- >-"`)
	default:
		v.mapping(kinds)
	}
	return a
}

func (p parser) command(v value) command {
	line := v.text()
	if line == "" {
		return nil
	}
	c, err := parseCommand(line)
	if err != nil {
		v.failf("%v", err)
	}
	warnOfCommand(v, c)
	for _, word := range c {
		p.checkReferences(v, word, isReference(word))
	}
	return c
}

func (p parser) apply(v value) applyAction {
	p.checkTreeReferences(v)
	return applyAction{manifests: parseManifests(v.items())}
}

func (p parser) checkTreeReferences(v value) {
	p.checkReferences(v, v.node.Value, false)
	for _, element := range v.elements() {
		p.checkTreeReferences(element)
	}
	for _, e := range v.entries() {
		p.checkTreeReferences(e.key)
		p.checkTreeReferences(e.value)
	}
}

func (p parser) checkReferences(v value, text string, severalFit bool) {
	for _, ref := range references(text) {
		if count := p.count(v, ref.name); count > 1 && !severalFit {
			v.failf("%q stands for %d nodes, and only one fits here", ref.name, count)
		}
	}
}

func (p parser) count(v value, name string) int {
	count, ok := p.counts[name]
	if !ok {
		v.failf("no earlier pick defines the name %q", name)
	}
	return count
}

func (p parser) name(v value) string {
	name := v.text()
	if name != "" {
		p.count(v, name)
	}
	return name
}

// names reads one picked name or a list of them.
func (p parser) names(v value) []string {
	if v.node.ShortTag() == "!!str" {
		return []string{p.name(v)}
	}
	var names []string
	for _, item := range v.items() {
		names = append(names, p.name(item))
	}
	return names
}

func (p parser) pick(v value) pickAction {
	a := pickAction{count: 1, within: defaultPickWithin}
	v.mapping(fields{
		"as": func(v value) {
			a.as = v.text()
			if _, taken := p.counts[a.as]; taken {
				v.failf("the name %q is already defined", a.as)
			} else if a.as != "" && !namePattern.MatchString(a.as) {
				v.mismatch("a name of lower-case letters, digits and dashes")
			}
		},
		"pool":    func(v value) { a.pool = v.text() },
		"count":   func(v value) { a.count = v.atLeast(1) },
		"index":   func(v value) { a.index = v.atLeast(0) },
		"state":   func(v value) { a.state = occupancy(v.oneOf(string(busy), string(idle))) },
		"hosting": func(v value) { a.hosting = selector(v) },
		"except":  func(v value) { a.except = p.names(v) },
		"within":  func(v value) { a.within = v.duration() },
	}, "as")
	if a.as != "" {
		p.counts[a.as] = a.count
	}
	return a
}

func selector(v value) labels.Selector {
	if len(v.node.Value) > maxSelectorBytes {
		v.failf("over the limit of %d KiB for a selector", maxSelectorBytes>>10)
		return nil
	}
	s, err := labels.Parse(v.text())
	if err != nil {
		v.failf("want a label selector such as app=web: %v", err)
	}
	return s
}
