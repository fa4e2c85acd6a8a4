package scenario

import (
	"context"
	"fmt"
	"strings"

	"github.com/samber/lo"
)

func (a kubectlAction) describe(p picks) string { return "$ " + p.expandCommand(a.command).String() }

func (a kubectlAction) play(ctx context.Context, r *runner) error {
	out, err := r.run(ctx, a.command)
	r.report.detail(out)
	return err
}

func (a bootDelayAction) play(ctx context.Context, r *runner) error {
	if err := a.kubectlAction.play(ctx, r); err != nil {
		return fmt.Errorf("setting nodeBootDelay, which old versions of core lack, %w", err)
	}
	return nil
}

func (a applyAction) describe(picks) string {
	return "apply " + listed(lo.Map(a.manifests, func(m manifest, _ int) string { return m.kind + " " + m.name }))
}

func (a applyAction) play(ctx context.Context, r *runner) error {
	stream := strings.Join(lo.Map(a.manifests, func(m manifest, _ int) string { return m.json }), "\n")
	if !a.verbatim {
		stream = r.picks.expand(stream)
	}
	out, err := r.kubectl(ctx, strings.NewReader(stream), command{"apply", "-f", "-"})
	if err != nil {
		r.report.detail(out)
	}
	return err
}

func (a waitAction) describe(picks) string { return "wait " + a.duration.String() }

func (a waitAction) play(ctx context.Context, r *runner) error {
	return r.poll(ctx, a.duration, func() bool { return false })
}

func (a pickAction) play(ctx context.Context, r *runner) error {
	return r.eventually(ctx, a.within, func() error {
		s, err := r.observe(ctx, nil)
		if err != nil {
			return err
		}
		claims, err := a.choose(s)
		if err != nil {
			return err
		}
		r.picks[a.as] = picked{claims: claims, launches: len(s.claims)}
		r.report.detail(listed(r.picks.resolve(reference{name: a.as})))
		return nil
	})
}

func (a expectAction) describe(picks) string {
	text := "expect"
	if a.within > 0 {
		text += " within " + a.within.String()
	}
	if a.hold > 0 {
		text += lo.Ternary(a.within > 0, ", then", "") + " for " + a.hold.String()
	}
	return fmt.Sprintf("%s: %s", text, strings.Join(lo.Map(a.checks, func(c check, _ int) string { return c.String() }), "; "))
}

func (a expectAction) play(ctx context.Context, r *runner) error {
	try := func() error {
		s, err := r.observe(ctx, a.checks)
		if err != nil {
			return err
		}
		return verify(a.checks, s)
	}
	if a.within > 0 {
		if err := r.eventually(ctx, a.within, try); err != nil {
			return err
		}
	}
	if a.hold > 0 {
		return r.consistently(ctx, a.hold, try)
	}
	return nil
}
