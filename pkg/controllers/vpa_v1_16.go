//go:build core_v1_16

package controllers

import (
	"github.com/awslabs/operatorpkg/option"
	core "sigs.k8s.io/karpenter/pkg/controllers"
)

// WithVPAPrediction is core's option of that name.
func WithVPAPrediction() option.Function[ControllerOptions] {
	return core.WithVPAPrediction()
}
