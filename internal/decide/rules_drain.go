package decide

import (
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/core"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
	"github.com/karpenter-scaledown/scaledown/internal/words"
	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// The rule here is about a removal that stands still. Core takes these steps, and can wait at each:
//
//  1. The NodeClaim is deleted, and nodeclaim.lifecycle deletes the Node.
//  2. node.termination evicts the pods and waits for them (rules_drain_pods.go), and then for the VolumeAttachments.
//  3. It has the cloud terminate the instance, and takes its finalizer off the Node.
//  4. Once the Node is gone, nodeclaim.lifecycle asks the cloud again, and takes its finalizer off the NodeClaim.

// maxQuoteRunes leaves room in a message for the other blockers.
const maxQuoteRunes = 400

const (
	allowWrite       WayOut = "Mend what the error names, such as an admission policy, a webhook or Karpenter's rights. Karpenter keeps trying."
	mendCloudError   WayOut = "Mend what the cloud's error names, such as a termination protection or Karpenter's rights. Karpenter keeps trying."
	correctTimestamp WayOut = "Set the annotation to a time such as 2030-01-31T12:00:00Z. Pods that still run then are killed, jobs too."
	detachVolumes    WayOut = "Mend what the status of the VolumeAttachments reports, usually in the CSI driver. Removing their finalizers frees the node, and can corrupt a volume that is still mounted."
	waitForInstance  WayOut = "Wait for the cloud. If it lasts, look the instance up there."
	releaseFinalizer WayOut = "Mend the controller that owns the finalizer. Removing the finalizer by hand frees the node, and skips that controller's clean-up."
)

func drainStuck(s subject) []Blocker {
	switch drain := s.observed().Drain; {
	case s.method != byDrain:
		// A node is not leaving until the first step of its removal succeeds, and its method has to go on trying.
		if drain.APIError == "" || !s.stillSince(drain.APIErrorSince) {
			return nil
		}
		b := s.writeRefused()
		b.Advisory = true
		return []Blocker{b}
	case !s.Deleting && !s.deleteOverdue(), s.Deleting && !s.stillSince(s.lastProgress()):
		return nil
	case drain.APIError != "":
		return []Blocker{s.writeRefused()}
	case drain.CloudError != "":
		b := s.stuck("the cloud provider fails", mendCloudError, say("The cloud provider fails for instance %s: %s", s.Claim.Status.ProviderID, quote(drain.CloudError)))
		b.Observed = true
		return []Blocker{b}
	case !s.Deleting:
		b := s.stuck("the NodeClaim is not deleted", "", say("The removal has been decided, but Karpenter has not deleted the NodeClaim"))
		b.Observed = true
		return []Blocker{b}
	default:
		return s.stuckStep()
	}
}

// deleteOverdue reports whether a leaving node should have been deleted by now. Only the controller knows whether it
// waits for replacements.
func (s subject) deleteOverdue() bool {
	observed := s.observed()
	if !observed.Drain.Watched || inventory.IsTrue(s.Claim, core.Rebooting) || len(replacementPending(s)) > 0 {
		return false
	}
	launches := s.launches()
	return launches.booting == nil && s.stillSince(lo.Latest(observed.Drain.MovedAt, observed.Surge.WaitedUntil, launches.readyAt))
}

// stuckStep finds the step that a deleted node has come to.
func (s subject) stuckStep() []Blocker {
	node := s.Node.Node
	nodeDeleted := node != nil && node.DeletionTimestamp != nil
	switch {
	case nodeDeleted && slices.Contains(node.Finalizers, v1.TerminationFinalizer):
		return s.stuckInTermination()
	case nodeDeleted:
		return s.heldByFinalizers(nodeObject(s.Node))
	case !slices.Contains(s.Claim.Finalizers, v1.TerminationFinalizer):
		return s.heldByFinalizers(Object{Kind: "NodeClaim", Object: s.Claim})
	case node != nil && inventory.IsTrue(s.Claim, v1.ConditionTypeRegistered):
		return s.unexplained(s.stuck("the Node is not deleted", "", say("Karpenter has not deleted the Node, so its drain has not begun")))
	default:
		return s.stuckAtInstance()
	}
}

func (s subject) stuckInTermination() []Blocker {
	const key = v1.NodeClaimTerminationTimestampAnnotationKey
	if value, has := s.Claim.Annotations[key]; has {
		if _, err := time.Parse(time.RFC3339, value); err != nil {
			return []Blocker{s.stuck("bad "+key, correctTimestamp, say("Karpenter does not drain the node, because the NodeClaim's %s, %s, is not a time", key, quote(value)))}
		}
	}
	if pods := podsToDrain(s.Node, s.cycle.inv.Now); len(pods) > 0 {
		return s.stuckOnPods(pods)
	}
	switch volumes := inventory.Condition(s.Claim, v1.ConditionTypeVolumesDetached); {
	case volumes == nil:
		return s.unexplained(s.stuck("drained, but not terminated", "", say("No pod is left to evict, but Karpenter has not gone on to terminate the instance")))
	case volumes.IsUnknown():
		return s.stuckOnVolumes()
	default:
		return s.stuckAtInstance()
	}
}

func (s subject) stuckOnVolumes() []Blocker {
	drain := s.observed().Drain
	b := s.stuck("volumes are still attached", detachVolumes, say("The drain waits for the node's volumes to be detached"))
	if drain.VolumeCount == 0 {
		return s.unexplained(s.withDeadline(b))
	}
	b.Observed, b.Sentence = true, []Clause{say("The drain waits for the deletion of %s", words.Count(drain.VolumeCount, "VolumeAttachment"))}
	if len(drain.Volumes) > 0 {
		b.Objects = lo.Map(drain.Volumes, func(name string, _ int) Object {
			return Object{Kind: "VolumeAttachment", Object: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}}
		})
		b.Sentence = []Clause{{Words: "The drain waits for the deletion of ", Objects: b.Objects, WithKind: true}}
	}
	return []Blocker{s.withDeadline(b)}
}

func (s subject) stuckAtInstance() []Blocker {
	switch id := s.Claim.Status.ProviderID; {
	case !s.Launched:
		return s.unexplained(s.stuck("the finalizer is not removed", "", say("No instance was launched, but Karpenter has not removed its finalizer from the NodeClaim")))
	case inventory.IsTrue(s.Claim, v1.ConditionTypeInstanceTerminating):
		return s.unexplained(s.stuck("the instance is still terminating", waitForInstance, say("The cloud is still terminating instance %s", id)))
	default:
		return s.unexplained(s.stuck("the instance is not terminating", "", say("The cloud has not begun to terminate instance %s; Karpenter logs any error", id)))
	}
}

func (s subject) heldByFinalizers(object Object) []Blocker {
	finalizers := slices.Sorted(slices.Values(object.GetFinalizers()))
	if len(finalizers) == 0 {
		return nil
	}
	b := s.stuck("finalizer "+words.Some(finalizers, 1), releaseFinalizer, say("The %s is kept by the finalizer %s", object.Kind, words.Some(finalizers, 3)))
	b.Objects = []Object{object}
	return []Blocker{b}
}

func (s subject) writeRefused() Blocker {
	b := s.stuck("the API server refuses a step", allowWrite, say("The API server refuses a step of the removal: %s", quote(s.observed().Drain.APIError)))
	b.Observed = true
	return b
}

func (s subject) stuck(brief string, wayOut WayOut, sentence ...Clause) Blocker {
	return Blocker{
		Reason: apis.ReasonDrainStuck, Brief: brief, WayOut: wayOut, Sentence: sentence, Objects: []Object{{Kind: "NodeClaim", Object: s.Claim}},
	}
}

// unexplained returns a blocker that names a step but not its cause. In the plugin it returns none where the controller
// has stored a cause.
func (s subject) unexplained(b Blocker) []Blocker {
	stored := inventory.Condition(s.Claim, apis.ConditionTypeBlockerPrefix+string(apis.ReasonDrainStuck))
	if !s.observed().Drain.Watched && stored != nil && stored.Message != "" {
		return nil
	}
	return []Blocker{b}
}

func quote(text string) string { return strconv.Quote(lo.Ellipsis(text, maxQuoteRunes)) }
