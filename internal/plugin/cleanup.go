package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/probe"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// handoverTimeout outlasts a leader's lease of 15 seconds and the start of its successor.
const handoverTimeout = 45 * time.Second

type cleaner struct {
	*app
	dryRun                bool
	timeout, fenceTimeout time.Duration
}

func (a *app) cleanupCommand() *cobra.Command {
	c := &cleaner{app: a}
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Take away all that the extension wrote",
		Long: `Take away every taint, condition and annotation that the extension wrote, for going back to stock Karpenter, and list
the running pods that lose their protection. Your own annotations stay. Refuses while the extension is running.

It also lifts the fence that an interrupted "remove --stock" has left, and deletes no node.`,
		Example: `  kubectl scaledown cleanup --dry-run   # before the rollback: which pods need do-not-disrupt?
  kubectl scaledown cleanup`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(*cobra.Command, []string) error {
			return cmp.Or(checkPositive("timeout", c.timeout), checkPositive("fence-timeout", c.fenceTimeout))
		},
		RunE: a.connected(c.run),
	}
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Show what would be taken away, and write nothing; works while the extension is running")
	cmd.Flags().DurationVar(&c.timeout, "timeout", handoverTimeout, "How long the extension must be silent to count as stopped; allow for a change of leader")
	fenceTimeoutFlag(cmd.Flags(), &c.fenceTimeout)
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
		if i := slices.IndexFunc(s.Cleaned[:earlier], func(c cleaned) bool { return c.reference == entry.reference }); i >= 0 {
			s.Cleaned[i].Removed = append(s.Cleaned[i].Removed, entry.Removed...)
		} else {
			s.Cleaned = append(s.Cleaned, entry)
		}
	}
}

// unprotected is a running pod that stock would evict.
type unprotected struct {
	described
	Node string `json:"node"`
	// Key is the annotation that protected it.
	Key string `json:"key"`
}

func (c *cleaner) run(ctx context.Context, kube cluster, _ []string) error {
	if !c.dryRun {
		if err := c.ensureStopped(ctx, kube); err != nil {
			return err
		}
	}
	objects, err := kube.read(ctx)
	if err != nil {
		return err
	}
	result := newSnapshot(ctx, objects, asExtended, time.Now()).losses()
	if len(objects.NodePools) == 0 && !c.dryRun {
		result.Warnings = append(result.Warnings, "Without a NodePool the extension cannot be asked whether it is running. If it is, it will write again.")
	}
	result.DryRun = c.dryRun
	// The fences come first: one may time out, and a repeat can list what is at risk only while the rest is still there.
	if err := kube.endFences(ctx, objects.NodePools, c.fenceTimeout, result); err != nil {
		return err
	}
	erased, err := kube.clean(ctx, objects, c.dryRun)
	if err != nil {
		return err
	}
	result.add(erased...)
	return c.format.print(c.Out, result)
}

func (c *cleaner) ensureStopped(ctx context.Context, kube cluster) error {
	pools, err := kube.nodePools(ctx)
	if err != nil || len(pools) == 0 {
		return err
	}
	defer c.sayIfSlow("Waiting up to %s to be sure that the extension has stopped.", c.timeout)()
	running, err := kube.answers(ctx, probe.Extension, pools, c.timeout)
	if running {
		return refuse("the extension is running and would write everything again; stop it first (--dry-run works meanwhile)")
	}
	return err
}

// losses says what going back to stock puts at risk.
func (s *snapshot) losses() *sweep {
	result := &sweep{Cleaned: []cleaned{}, Unprotected: []unprotected{}, Warnings: append([]string{}, s.complaints...)}
	var nodes []*inventory.Node
	for _, p := range s.providers {
		nodes = append(nodes, p.Nodes...)
		for _, n := range p.Nodes {
			result.Unprotected = append(result.Unprotected, unprotectedOn(p, n)...)
		}
	}
	warn := func(format string, is func(*inventory.Node) bool) {
		if found := lo.Filter(nodes, func(n *inventory.Node, _ int) bool { return is(n) }); len(found) > 0 {
			result.Warnings = append(result.Warnings, fmt.Sprintf(format, strings.Join(namesOf(found), " ")))
		}
	}
	warn("A group is half removed, and stock Karpenter will not finish it. Delete the rest yourself: %s",
		func(n *inventory.Node) bool { return n.Committed && !n.Deleting })
	warn("A kubectl scaledown remove is half done: replicas is lowered, and stock Karpenter may take other nodes than %s",
		func(n *inventory.Node) bool { return (n.Requested || n.TakenBack) && !n.Leaving() })
	warn("A static pool is above its replicas while it waits, and stock Karpenter will shrink it at once. Raise replicas to keep %s",
		func(n *inventory.Node) bool {
			return n.TaintMode == inventory.Closed && !n.Requested && !n.Leaving() && n.Pool != nil && n.Pool.Surplus() > 0
		})
	warn("Stock Karpenter ignores "+apis.AutoscalerScaleDownDisabledAnnotationKey+" on %s",
		func(n *inventory.Node) bool { return n.DisabledBy == apis.AutoscalerScaleDownDisabledAnnotationKey })
	return result
}

func unprotectedOn(p provider, n *inventory.Node) []unprotected {
	relying := append(lo.Map(n.Protections, func(protection inventory.Protection, _ int) *corev1.Pod { return protection.Pod }), n.Completing...)
	return lo.FilterMap(lo.Uniq(relying), func(pod *corev1.Pod, _ int) (unprotected, bool) {
		asks := p.Keys.Pod(pod)
		key := lo.CoalesceOrEmpty(asks.DoNotDisruptKey, asks.OnCompletionKey, lo.Ternary(asks.OnCompletion(n.PoolKeys), apis.JobsRunToCompletionAnnotationKey, ""))
		// A timed do-not-disrupt may run out before the pod ends.
		return unprotected{described: describe("Pod", pod), Node: n.Name(), Key: key}, key != "" && pod.Annotations[v1.DoNotDisruptAnnotationKey] != "true"
	})
}

func (s *sweep) text(p *page) {
	if len(s.Cleaned) == 0 {
		p.line("Nothing of the extension's is left.")
	} else {
		rows := [][]string{{"OBJECT", lo.Ternary(s.DryRun, "WOULD REMOVE", "REMOVED")}}
		for _, c := range s.Cleaned {
			rows = append(rows, []string{c.String(), strings.Join(lo.Map(c.Removed, func(t trace, _ int) string { return string(t.Type) + " " + t.Key }), ", ")})
		}
		p.table(rows)
	}
	p.line("")
	if len(s.Unprotected) == 0 {
		p.line("No running pod loses its protection.")
	} else {
		p.line("Stock Karpenter may evict these running pods; %s=true keeps them:", v1.DoNotDisruptAnnotationKey)
		rows := [][]string{{"POD", "OWNER", "NODE", "RELIES ON"}}
		for _, pod := range s.Unprotected {
			rows = append(rows, []string{pod.path(), pod.owner(), pod.Node, pod.Key})
		}
		p.table(rows)
	}
	p.warnings(s.Warnings)
}
