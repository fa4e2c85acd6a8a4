package keys

import (
	"strings"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Removing reads a NodePool's record of the NodeClaims whose removal has begun.
func Removing(annotations map[string]string) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for uid := range strings.SplitSeq(annotations[apis.RemovingAnnotationKey], ",") {
		if uid != "" {
			uids.Insert(types.UID(uid))
		}
	}
	return uids
}

// SetRemoving writes that record.
func SetRemoving(nodePool *v1.NodePool, uids sets.Set[types.UID]) {
	if uids.Len() == 0 {
		delete(nodePool.Annotations, apis.RemovingAnnotationKey)
		return
	}
	words := lo.Map(sets.List(uids), func(uid types.UID, _ int) string { return string(uid) })
	metav1.SetMetaDataAnnotation(&nodePool.ObjectMeta, apis.RemovingAnnotationKey, strings.Join(words, ","))
}
