package inventory

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/keys"
	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// A node that is too old, or that an operator has named, is replaced as a drifted one is, and gets core's Drifted
// condition. So Node.Drifted is true of it too.

// ageSpread is the share of replace-after by which a node may come due early, so that nodes of one age do not all at once.
const ageSpread = 0.1

// Due is why a node is to be replaced although it matches its pool. Its values are the Drifted condition's reasons.
type Due string

// The causes.
const (
	NotDue       Due = ""
	DueByAge     Due = apis.DriftReasonReplaceAfter
	DueByRequest Due = apis.DriftReasonReplaceRequested
)

// Replacement is what the keys ask of one node.
type Replacement struct {
	// At is when replace-after takes the node. Zero means never, or not before it is initialized.
	At  time.Time
	Due Due
	// Now means that the request says so.
	Now bool
}

// ReplacementOf reads the keys of a NodeClaim, its NodePool and its Node, which may be nil.
func ReplacementOf(reader keys.Reader, pool *v1.NodePool, claim *v1.NodeClaim, node *corev1.Node, now time.Time) Replacement {
	return replacementOf(reader, pool, reader.Pool(pool.Annotations).Rollout, claim, node, now)
}

func replacementOf(reader keys.Reader, pool *v1.NodePool, asks keys.Rollout, claim *v1.NodeClaim, node *corev1.Node, now time.Time) Replacement {
	if !BelongsTo(claim, pool) || claim.Status.ProviderID == "" {
		return Replacement{}
	}
	r := Replacement{At: replaceAt(asks, claim)}
	onClaim, onNode := reader.Node(claim.Annotations), keys.Node{}
	if node != nil {
		onNode = reader.Node(node.Annotations)
	}
	if (onClaim.Replace || onNode.Replace) && !reader.TemplateAsksToReplace(pool) {
		// Core copies the NodeClaim's key to a Node that joins, and that copy must not outrank a later value.
		r.Due, r.Now = DueByRequest, onClaim.ReplaceNow || onNode.ReplaceNow && !onClaim.Replace
	} else if Passed(r.At, now) {
		r.Due = DueByAge
	}
	return r
}

func replaceAt(asks keys.Rollout, claim *v1.NodeClaim) time.Time {
	if asks.ReplaceAfter == 0 && !claim.CreationTimestamp.Time.Before(asks.ReplaceBefore) {
		return time.Time{}
	}
	// A reboot initializes the node anew, but makes it no younger.
	birth := Condition(claim, lo.Ternary(Condition(claim, core.Rebooting) == nil, v1.ConditionTypeInitialized, v1.ConditionTypeRegistered))
	switch {
	case !birth.IsTrue():
		return time.Time{}
	case asks.ReplaceAfter == 0:
		return asks.ReplaceBefore
	}
	share := float64(crc32.ChecksumIEEE([]byte(claim.UID))) / math.MaxUint32
	early := time.Duration(share * ageSpread * float64(asks.ReplaceAfter))
	return birth.LastTransitionTime.Add(asks.ReplaceAfter - early.Truncate(time.Second))
}

// DriftOf reads the Drifted condition. A NodeClaim has really drifted, or is marked as due, or neither.
func DriftOf(claim *v1.NodeClaim) (really bool, marked Due) {
	drifted := Condition(claim, v1.ConditionTypeDrifted)
	if !drifted.IsTrue() {
		return false, NotDue
	}
	if due := Due(drifted.Reason); due == DueByAge || due == DueByRequest {
		return false, due
	}
	return true, NotDue
}

// readDrift goes by the keys where the condition, which follows them a moment later, says otherwise.
func (n *Node) readDrift(reader keys.Reader, now time.Time) {
	var asked Replacement
	if n.Pool != nil {
		asked = replacementOf(reader, n.Pool.NodePool, n.Pool.Keys.Rollout, n.Claim, n.Node, now)
	}
	n.ReplaceAt, n.replaceNow = asked.At, asked.Now
	really, marked := DriftOf(n.Claim)
	markedAt := lo.FromPtr(Condition(n.Claim, v1.ConditionTypeDrifted)).LastTransitionTime.Time
	switch {
	case really:
		n.DriftedAt = markedAt
	case marked != NotDue && n.Deleting:
		n.DriftedAt, n.Due = markedAt, marked
	case asked.Due == DueByAge:
		n.DriftedAt, n.Due = asked.At, asked.Due
	case asked.Due == DueByRequest:
		n.DriftedAt, n.Due = lo.Ternary(marked == NotDue, now, markedAt), asked.Due
	}
}

// DueWithGroup is Due for the node and its group together.
func (n *Node) DueWithGroup() Due {
	if n.Group == nil {
		return n.Due
	}
	return n.Group.Due
}

// ReplaceNow reports whether the replace key of the node, or of a member of its group, says "now".
func (n *Node) ReplaceNow() bool { return n.replaceNow || n.Group != nil && n.Group.replaceNow }

// dueOf lets real drift outweigh a request, and a request age.
func dueOf(members []*Node) Due {
	due := NotDue
	for _, n := range members {
		if n.Drifted() && n.Due == NotDue {
			return NotDue
		}
		if due != DueByRequest {
			due = cmp.Or(n.Due, due)
		}
	}
	return due
}

// Label is the value that the node has, or will get at launch.
func (n *Node) Label(key string) string {
	var onNode string
	if n.Node != nil {
		onNode = n.Node.Labels[key]
	}
	return cmp.Or(onNode, n.Claim.Labels[key], promisedLabel(n, key))
}

// Domain is the part of its pool with whose turn the node is replaced.
func (n *Node) Domain() marks.Domain {
	switch label := n.Pool.Keys.Rollout.DomainLabel; {
	case label == "":
		return marks.Domain{}
	case n.Group != nil && n.Group.spansDomains:
		return marks.Domain{Group: n.Group.Name}
	default:
		return marks.Domain{Value: n.Label(label)}
	}
}

// HasTurn reports whether the pool's record says that the node's domain is being replaced.
func (n *Node) HasTurn() bool {
	if n.Pool == nil || n.Pool.Turn == nil {
		return false
	}
	return n.Pool.Turn.Ended.IsZero() && n.Pool.Turn.Label != "" && n.Pool.Turn.Domain == n.Domain()
}

// labelUnused is true if the pool has initialized nodes, and none of its nodes has the label. One that the cloud or the
// kubelet sets may be missing until then.
func (p *Pool) labelUnused(key string) bool {
	return key != "" && slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Initialized }) &&
		!slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Label(key) != "" })
}
