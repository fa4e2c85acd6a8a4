package cleanup

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cli"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/exit"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
)

// handoverTimeout outlasts a leader's lease of 15 seconds and the start of its successor.
const handoverTimeout = 45 * time.Second

type cleaner struct {
	*cli.App
	dryRun                bool
	timeout, fenceTimeout time.Duration
}

func Command(a *cli.App) *cobra.Command {
	c := &cleaner{App: a}
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Take away all that the extension or the companion wrote",
		Long: `Take away every taint, condition and annotation that the extension or the companion wrote, for going back to stock
Karpenter, and list the running pods that lose their protection. Your own annotations stay. Refuses while either is running.

It also lifts the fence that an interrupted "remove --stock" has left, and undoes a surge that is under way. It deletes
no node.`,
		Example: `  kubectl scaledown cleanup --dry-run   # before the rollback: which pods need do-not-disrupt?
  kubectl scaledown cleanup`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(*cobra.Command, []string) error {
			return cmp.Or(cli.CheckPositive("timeout", c.timeout), cli.CheckPositive("fence-timeout", c.fenceTimeout))
		},
		RunE: a.Connected(c.run),
	}
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Show what would be taken away, and write nothing; works while the extension or the companion runs")
	cmd.Flags().DurationVar(&c.timeout, "timeout", handoverTimeout, "How long the extension and the companion must be silent to count as stopped; allow for a change of leader")
	fencing.TimeoutFlag(cmd.Flags(), &c.fenceTimeout)
	return cmd
}

// sweep is the result of cleanup.
type sweep struct {
	DryRun      bool          `json:"dryRun"`
	Cleaned     []cleaned     `json:"cleaned"`
	Unprotected []unprotected `json:"unprotected"`
	Warnings    []string      `json:"warnings"`
}

// add keeps one entry for a NodePool that had a fence and other traces.
func (s *sweep) add(entries ...cleaned) {
	earlier := len(s.Cleaned)
	for _, entry := range entries {
		if i := slices.IndexFunc(s.Cleaned[:earlier], func(c cleaned) bool { return c.Reference == entry.Reference }); i >= 0 {
			s.Cleaned[i].Removed = append(s.Cleaned[i].Removed, entry.Removed...)
		} else {
			s.Cleaned = append(s.Cleaned, entry)
		}
	}
}

// unprotected is a running pod that stock would evict.
type unprotected struct {
	print.Described
	Node string `json:"node"`
	// Key is the annotation that protected it.
	Key string `json:"key"`
}

func (c *cleaner) run(ctx context.Context, kube cluster.Client, _ []string) error {
	if !c.dryRun {
		if err := c.ensureStopped(ctx, kube); err != nil {
			return err
		}
	}
	objects, err := kube.Read(ctx)
	if err != nil {
		return err
	}
	result := losses(cluster.NewSnapshot(ctx, objects, cluster.AsExtended, time.Now()))
	if len(objects.NodePools) == 0 && !c.dryRun {
		result.Warnings = append(result.Warnings, "Without a NodePool the extension and the companion cannot be asked whether they are running. One that is will write again.")
	}
	result.DryRun = c.dryRun
	// The fences come first: one may time out, and a repeat can list what is at risk only while the rest is still there.
	if err := endFences(ctx, kube, objects.NodePools, c.fenceTimeout, result); err != nil {
		return err
	}
	erased, err := clean(ctx, kube, objects, c.dryRun)
	if err != nil {
		return err
	}
	result.add(erased...)
	return c.Format.Print(c.Out, result)
}

func (c *cleaner) ensureStopped(ctx context.Context, kube cluster.Client) error {
	pools, err := kube.NodePools(ctx)
	if err != nil || len(pools) == 0 {
		return err
	}
	defer c.SayIfSlow("Waiting up to %s to be sure that neither the extension nor the companion runs.", c.timeout)()
	// Both are asked at once, so that the command waits out one timeout. The first answer ends the other probe.
	group, ctx := errgroup.WithContext(ctx)
	for _, target := range []probe.Target{probe.Extension, probe.Companion} {
		group.Go(func() error {
			running, err := kube.Answers(ctx, target, pools, c.timeout)
			if running {
				return exit.Refuse("%s is running and would write everything again; stop it first (--dry-run works meanwhile)%s", target, fenceWayOut(pools))
			}
			return err
		})
	}
	return group.Wait()
}

func (s *sweep) Text(p *print.Page) {
	if len(s.Cleaned) == 0 {
		p.Line("Nothing of the extension's or the companion's is left.")
	} else {
		rows := [][]string{{"OBJECT", lo.Ternary(s.DryRun, "WOULD REMOVE", "REMOVED")}}
		for _, c := range s.Cleaned {
			rows = append(rows, []string{c.String(), strings.Join(lo.Map(c.Removed, func(t trace, _ int) string { return string(t.Type) + " " + t.Key }), ", ")})
		}
		p.Table(rows)
	}
	p.Line("")
	if len(s.Unprotected) == 0 {
		p.Line("No running pod loses its protection.")
	} else {
		p.Line("Stock Karpenter may evict these running pods; %s=true keeps them:", v1.DoNotDisruptAnnotationKey)
		rows := [][]string{{"POD", "OWNER", "NODE", "RELIES ON"}}
		for _, pod := range s.Unprotected {
			rows = append(rows, []string{pod.Path(), pod.OwnerCell(), pod.Node, pod.Key})
		}
		p.Table(rows)
	}
	p.Warnings(s.Warnings)
}
