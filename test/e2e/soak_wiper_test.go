package e2e

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	. "github.com/karpenter-scaledown/scaledown/test/fixture"
)

const soakWipePeriod = 5 * time.Second

// These are the annotations that the soak sets itself, and that would be in Git.
var (
	soakPoolKeys = []string{
		apis.AtomicScaleDownAnnotationKey, apis.AtomicGroupLabelAnnotationKey, apis.MinNodesAnnotationKey, apis.MinResourcesAnnotationKey,
		apis.JobsRunToCompletionAnnotationKey, apis.MaxCompletionWaitAnnotationKey,
		apis.ReplaceAfterAnnotationKey, apis.RolloutDomainLabelAnnotationKey, apis.RolloutPauseAnnotationKey, apis.DrainPastBusyPDBsAnnotationKey,
		apis.SurgeSingleReplicasAnnotationKey, apis.MaxSurgeWaitAnnotationKey,
		apis.RolloutWindowAnnotationKey, apis.ConsolidationWindowAnnotationKey, apis.MaxRemovalRateAnnotationKey,
	}
	soakNodeKeys = []string{v1.DoNotDisruptAnnotationKey, apis.ReplaceAnnotationKey, KWOKNodeKey, soakWokenKey}
)

// soakWiper is a tool that takes all other annotations off the NodePools and the Nodes, core's included.
type soakWiper struct{ wiped atomic.Int64 }

func startSoakWiper(kube client.Client) *soakWiper {
	w := &soakWiper{}
	repeatForSpec(soakWipePeriod, func(ctx context.Context) {
		// The next round makes up for one that fails in an outage.
		fromPools, _ := WipeAnnotations(ctx, kube, &v1.NodePoolList{}, soakPoolKeys...)
		fromNodes, _ := WipeAnnotations(ctx, kube, &corev1.NodeList{}, soakNodeKeys...)
		w.wiped.Add(int64(fromPools + fromNodes))
	})
	return w
}
