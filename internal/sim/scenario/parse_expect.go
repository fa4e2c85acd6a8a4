package scenario

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func (p parser) expect(v value) expectAction {
	var a expectAction
	add := func(c check) { a.checks = append(a.checks, c) }
	known := fields{
		"nodes":         func(v value) { add(nodes(v)) },
		"gone":          func(v value) { add(goneCheck{names: p.names(v)}) },
		"kept":          func(v value) { add(keptCheck{names: p.names(v)}) },
		"launched":      func(v value) { add(p.launched(v)) },
		"tainted":       func(v value) { add(p.taint(v, true)) },
		"untainted":     func(v value) { add(p.taint(v, false)) },
		"order":         func(v value) { add(p.order(v)) },
		"jobsSucceeded": func(v value) { add(jobs(v)) },
		"output":        func(v value) { add(p.output(v)) },
	}
	kinds := known.String()
	known["within"] = func(v value) { a.within = v.duration() }
	known["for"] = func(v value) { a.hold = v.duration() }

	before := len(v.problems)
	v.mapping(known)
	switch {
	case len(v.problems) > before: // A misspelt or bad field explains what is missing.
	case len(a.checks) == 0:
		v.failf("nothing is expected; add one of %s", kinds)
	case a.within == 0 && a.hold == 0:
		v.failf(`missing field "within" or "for"`)
	}
	return a
}

func nodes(v value) nodesCheck {
	var c nodesCheck
	v.mapping(fields{
		"pool":  func(v value) { c.pool = v.text() },
		"count": func(v value) { c.count = v.atLeast(0) },
	}, "count")
	return c
}

func (p parser) launched(v value) launchedCheck {
	var c launchedCheck
	v.mapping(fields{
		"pool":  func(v value) { c.pool = v.text() },
		"count": func(v value) { c.count = v.atLeast(0) },
		"since": func(v value) { c.since = p.name(v) },
	}, "count")
	return c
}

func (p parser) taint(v value, present bool) taintCheck {
	c := taintCheck{present: present}
	v.mapping(fields{
		"nodes": func(v value) { c.names = p.names(v) },
		"key":   func(v value) { c.key = v.text() },
		"effect": func(v value) {
			c.effect = corev1.TaintEffect(v.oneOf(
				string(corev1.TaintEffectNoSchedule), string(corev1.TaintEffectPreferNoSchedule), string(corev1.TaintEffectNoExecute)))
		},
	}, "nodes", "key")
	return c
}

func (p parser) order(v value) orderCheck {
	c := orderCheck{names: p.names(v)}
	if len(c.names) == 1 {
		v.failf("an order needs two names or more")
	}
	return c
}

func jobs(v value) jobsCheck {
	c := jobsCheck{selector: labels.Everything()}
	v.mapping(fields{
		"selector": func(v value) { c.selector = selector(v) },
		"count":    func(v value) { c.count = v.atLeast(1) },
	}, "count")
	return c
}

func (p parser) output(v value) outputCheck {
	var c outputCheck
	v.mapping(fields{
		"of": func(v value) { c.command = p.command(v) },
		"contains": func(v value) {
			c.text = v.text()
			p.checkReferences(v, c.text, false)
		},
	}, "of", "contains")
	return c
}
