package remove

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/plugin/cluster"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// gitOpsWarnings tells of field managers that would put replicas back, and shows how to get the same result through them.
func gitOpsWarnings(r *request, replicas int64) []string {
	pool := r.nodePool
	managers := lo.Uniq(lo.FilterMap(pool.ManagedFields, func(entry metav1.ManagedFieldsEntry, _ int) (string, bool) {
		return entry.Manager, !typedByHand(entry) && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
	}))
	if len(managers) == 0 {
		return nil
	}
	if r.fence != nil {
		return []string{fmt.Sprintf("The field manager %s owns spec.replicas of NodePool %s. If it writes the old spec again, the nodes are replaced. "+
			"Pause it, run this command, set replicas to %d in Git, and then resume it. "+
			"A server-side apply that changes limits or budgets may then need --force-conflicts.", strings.Join(managers, ", "), pool.Name, replicas)}
	}
	claims := lo.Map(r.fresh, func(n *inventory.Node, _ int) string { return n.Claim.Name })
	return []string{fmt.Sprintf("The field manager %s owns spec.replicas of NodePool %s. If it writes the old value again, nodes that still wait stay, "+
		"and those that have gone are replaced. The GitOps way: run kubectl annotate nodeclaim %s %s=true --overwrite, and then set replicas to %d in Git.",
		strings.Join(managers, ", "), pool.Name, strings.Join(claims, " "), apis.RemoveAnnotationKey, replicas)}
}

// typedByHand reports whether the entry is of this plugin, or of a kubectl command that changes an object once. An apply
// stands for a file that will be applied again. Earlier releases of the plugin wrote as "kubectl-scaledown".
func typedByHand(entry metav1.ManagedFieldsEntry) bool {
	byKubectl := strings.HasPrefix(entry.Manager, "kubectl") && entry.Manager != "kubectl-client-side-apply"
	return (byKubectl || entry.Manager == cluster.FieldOwner) && entry.Operation == metav1.ManagedFieldsOperationUpdate
}
