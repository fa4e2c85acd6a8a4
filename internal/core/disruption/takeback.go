package disruption

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	coredisruption "sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/operator/injection"

	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// Core finishes a command whatever becomes of its cause. One for age or a request ends when its key is taken away.

// Get lets the queue give such a command up while its replacement boots, and not only when it would delete.
func (g *Gate) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	if _, isClaim := object.(*v1.NodeClaim); isClaim && injection.GetControllerName(ctx) == g.queue.Name() {
		for _, command := range commandsIn(g.queue) {
			if !slices.ContainsFunc(command.Replacements, func(r *coredisruption.Replacement) bool { return r.Name == key.Name }) {
				continue
			}
			if err := g.stillWanted(ctx, command); err != nil {
				return err
			}
		}
	}
	return g.Client.Get(ctx, key, object, opts...)
}

// stillWanted fails for good if only age or a request began the command, and none of its nodes is due or drifted now.
func (g *Gate) stillWanted(ctx context.Context, command *coredisruption.Command) error {
	if reasonOf(command) != v1.DisruptionReasonDrifted || slices.ContainsFunc(command.Candidates, func(c *coredisruption.Candidate) bool {
		really, _ := inventory.DriftOf(c.NodeClaim)
		return really
	}) {
		return nil
	}
	for _, c := range command.Candidates {
		claim := &v1.NodeClaim{}
		if err := g.Client.Get(ctx, client.ObjectKeyFromObject(c.NodeClaim), claim, client.UnsafeDisableDeepCopy); err != nil {
			// A group that has lost the member that was due is finished rather than left short.
			return client.IgnoreNotFound(err)
		}
		asked, err := g.source.Replacement(ctx, claim)
		if really, _ := inventory.DriftOf(claim); err != nil || really || asked.Due != inventory.NotDue {
			return err
		}
	}
	g.tracker.CallOff(command.Candidates[0].NodeClaim.UID)
	return coredisruption.NewUnrecoverableError(errors.New("the request to replace the node was taken back"))
}
