//go:build !core_v1_14 && !core_v1_16

package controllers

import (
	"github.com/awslabs/operatorpkg/option"
	core "sigs.k8s.io/karpenter/pkg/controllers"
)

// WithoutVPAPrediction is core's option of that name.
func WithoutVPAPrediction() option.Function[ControllerOptions] {
	return core.WithoutVPAPrediction()
}
