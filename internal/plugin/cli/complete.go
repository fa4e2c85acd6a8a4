package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/internal/words"
)

// completionTimeout keeps a slow cluster from freezing the shell.
const completionTimeout = 5 * time.Second

// Completing offers the names that begin with what has been typed, and are not on the line already.
func (a *App) Completing(names func(context.Context, cluster.Client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		kube, err := a.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		all, err := names(ctx, kube)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		return lo.Filter(lo.Uniq(all), func(name string, _ int) bool {
			return name != "" && strings.HasPrefix(name, typed) && !slices.Contains(args, name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

// Once completes only the first argument.
func Once(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// NodeNames lists the names of the NodeClaims and of their Nodes.
func NodeNames(ctx context.Context, kube cluster.Client) ([]string, error) {
	claims, err := kube.NodeClaims(ctx)
	// The API server does not check status.nodeName.
	return lo.FlatMap(claims, func(claim *v1.NodeClaim, _ int) []string {
		return []string{words.Printable(claim.Status.NodeName), claim.Name}
	}), err
}

// PoolNames lists the names of the NodePools.
func PoolNames(ctx context.Context, kube cluster.Client) ([]string, error) {
	pools, err := kube.NodePools(ctx)
	return lo.Map(pools, func(pool *v1.NodePool, _ int) string { return pool.Name }), err
}

// StaticPoolNames lists the names of the NodePools that have replicas.
func StaticPoolNames(ctx context.Context, kube cluster.Client) ([]string, error) {
	pools, err := kube.NodePools(ctx)
	return lo.FilterMap(pools, func(pool *v1.NodePool, _ int) (string, bool) { return pool.Name, pool.Spec.Replicas != nil }), err
}
