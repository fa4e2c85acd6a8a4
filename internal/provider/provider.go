// Package provider runs core and the extension on core's KWOK cloud provider.
package provider

import (
	"fmt"
	"os"

	"github.com/awslabs/operatorpkg/option"
	"github.com/samber/lo"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"
	"sigs.k8s.io/karpenter/pkg/operator"

	"github.com/karpenter-scaledown/scaledown/internal/core/adapter"
	"github.com/karpenter-scaledown/scaledown/internal/version"
	"github.com/karpenter-scaledown/scaledown/pkg/controllers"
)

type controllerOption = option.Function[controllers.ControllerOptions]

// Run reads core's flags and the extension's from the command line, and serves until the process ends.
func Run() error {
	if lo.Some(os.Args[1:], []string{"--version", "-version"}) {
		fmt.Println("karpenter-kwok version", version.String())
		return nil
	}
	if err := listenOnly(os.Getenv(bindAddressVariable)); err != nil {
		return err
	}
	opts, err := prepare()
	if err != nil {
		return err
	}
	ctx, op := operator.NewOperator()
	catalog, err := kwok.ConstructInstanceTypes(ctx)
	if err != nil {
		return fmt.Errorf("loading instance types, %w", err)
	}
	plain := kwok.NewCloudProvider(ctx, op.GetClient(), catalog)
	overlaid := overlay.Decorate(plain, op.GetClient(), op.InstanceTypeStore)
	cluster, err := adapter.NewCluster(ctx, op.Clock, op.GetClient(), overlaid)
	if err != nil {
		return fmt.Errorf("loading repair policies, %w", err)
	}
	op.WithControllers(ctx, newControllers(ctx, op, overlaid, plain, cluster, opts...)...).Start(ctx)
	return nil
}
