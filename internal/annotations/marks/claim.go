package marks

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Request is the record on a NodeClaim that "kubectl scaledown remove" has named, or that has the remove key.
type Request struct {
	// Replicas are the pool's as of the request or its last change. Higher ones take the request back.
	Replicas int64 `json:"replicas"`
	// Generation is the pool's at those replicas. An older copy of the pool would look like a rise.
	Generation int64 `json:"generation"`
	// Pool is the UID of the pool whose generation that is. A later pool of its name learns of a request from the
	// NodeRemoval, since the mark alone does not tell whether replicas ever fell for it.
	Pool types.UID `json:"pool,omitempty"`
	// By is the user who ran the command, where the API server told.
	By string `json:"by,omitempty"`
	// At is when, by the plugin's clock. It only tells the record of a repeated command from that of the first.
	At time.Time `json:"at,omitzero"`
	// ByKey means that the controller wrote the record for the remove key. It counts only while the node has that key.
	ByKey bool `json:"byKey,omitempty"`
	// For goes with ByKey, and lists the NodeClaims that replicas fell for: this one and the rest of its group, which one
	// write thus names together. It is empty where the pool needed all its nodes at this generation.
	For []types.UID `json:"for,omitempty"`
}

// RequestOf reads the record, which is nil where there is none.
func RequestOf(claim *v1.NodeClaim) (*Request, error) {
	request, err := read[Request](claim, RemoveRequestedAnnotationKey)
	if request != nil && (request.Generation < 1 || request.Replicas < 0) {
		return nil, fmt.Errorf("reading %s on %s, it has no usable generation and replicas", RemoveRequestedAnnotationKey, claim.Name)
	}
	return request, err
}

// RequestFor returns the record of a request that left the pool as given.
func RequestFor(pool *v1.NodePool, by string) *Request {
	return &Request{Replicas: *pool.Spec.Replicas, Generation: pool.Generation, Pool: pool.UID, By: by}
}

// Renewed returns the same request for the pool as it is now.
func (r Request) Renewed(pool *v1.NodePool) *Request {
	renewed := RequestFor(pool, r.By)
	renewed.ByKey, renewed.For = r.ByKey, r.For
	return renewed
}

// SetRequest writes the record, or removes it for nil.
func SetRequest(claim *v1.NodeClaim, request *Request) {
	set(claim, RemoveRequestedAnnotationKey, encode(request))
}

// RequestPatch is a merge patch that writes the record, or removes it for nil.
func RequestPatch(claim *v1.NodeClaim, request *Request) []byte {
	return annotationPatch(claim, RemoveRequestedAnnotationKey, encode(request))
}

// PoolKeys are annotations of a NodePool, as copied to its NodeClaims.
type PoolKeys map[string]string

// PoolKeysOf reads the copy, which is empty where there is none.
func PoolKeysOf(claim *v1.NodeClaim) (PoolKeys, error) {
	copied, err := read[PoolKeys](claim, NodePoolKeysAnnotationKey)
	return lo.FromPtr(copied), err
}

// SetPoolKeys writes the copy, or removes it where there are no keys.
func SetPoolKeys(claim *v1.NodeClaim, keys PoolKeys) {
	set(claim, NodePoolKeysAnnotationKey, keys.encode())
}

// PoolKeysPatch is a merge patch that does the same to a stored NodeClaim.
func PoolKeysPatch(claim *v1.NodeClaim, keys PoolKeys) []byte {
	return annotationPatch(claim, NodePoolKeysAnnotationKey, keys.encode())
}

func (k PoolKeys) encode() string { return encode(lo.Ternary(len(k) == 0, nil, &k)) }
