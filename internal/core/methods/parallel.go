package methods

import (
	"maps"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
)

// Core's simulation places the pods of all leaving nodes anew, so some of a candidate's land on the replacement of an
// earlier one. While that boots, core refuses the candidate. Under --parallel-drift the command starts all the same,
// and its delete waits for those booting hosts as it does for its own replacements.

// acceptBootingHosts takes core's objections to booting nodes out of the results. It would publish them as failures.
func acceptBootingHosts(results scheduling.Results) {
	maps.DeleteFunc(results.PodErrors, func(_ *corev1.Pod, err error) bool {
		_, booting := lo.ErrorsAs[*coredisruption.UninitializedNodeError](err)
		return booting
	})
}
