package cleanup

import (
	"context"
	"fmt"
	"strings"
	"time"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/fencing"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/print"
)

// fenceWayOut says how to end a fence, to an operator who came to cleanup only for that and was refused.
func fenceWayOut(pools []*v1.NodePool) string {
	for _, pool := range pools {
		if f, _ := marks.FenceOf(pool); f != nil {
			return fmt.Sprintf("; to lift the fence of NodePool %s without that, finish with kubectl scaledown remove --stock %s", pool.Name, strings.Join(fencing.Names(f), " "))
		}
	}
	return ""
}

// endFences is cleanup's part: it lifts each fence, and deletes no node.
func endFences(ctx context.Context, c cluster.Client, pools []*v1.NodePool, patience time.Duration, result *sweep) error {
	for _, pool := range pools {
		f, _ := marks.FenceOf(pool)
		if warning, fenced := fencing.Warning(pool); fenced && f == nil {
			result.Warnings = append(result.Warnings, warning)
		}
		if f == nil || pool.Spec.Replicas == nil {
			continue
		}
		result.add(cleaned{Reference: print.ReferenceTo("NodePool", pool), Removed: []trace{{annotationTrace, marks.FenceAnnotationKey}}})
		if result.DryRun {
			continue
		}
		ended, err := fencing.Pool{Client: c, Fence: f, Name: pool.Name, Patience: patience}.End(ctx)
		if err != nil {
			return err
		}
		warning := fmt.Sprintf("The fence of NodePool %s is lifted, and its replicas is %d.", pool.Name, ended.Replicas)
		if len(ended.Kept) > 0 {
			warning += fmt.Sprintf(" It keeps %s.", print.Some(print.NamesOf(ended.Kept)))
		}
		result.Warnings = append(result.Warnings, warning)
	}
	return nil
}
