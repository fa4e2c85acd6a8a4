package model

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/internal/decide"
	"github.com/karpenter-scaledown/scaledown/internal/decide/pack"
	"github.com/karpenter-scaledown/scaledown/internal/inventory"
)

// This file checks what Karpenter takes: jobs, protected pods, members of groups, and surging pods.

func byDrift(cause decide.Cause) bool {
	return cause == decide.CauseDrifted || cause == decide.CauseRequested
}

func byKarpenter(cause decide.Cause) bool {
	return cause != decide.CauseNone && cause != decide.CauseDeleted && cause != decide.CauseExpired
}

// noteChoice remembers why a unit was chosen, and what was promised to its pods.
func (c *controller) noteChoice(u pack.Unit, method decide.Method) {
	cause := method.Cause()
	drifted := u.Any(func(n *inventory.Node) bool { return inventory.IsTrue(n.Claim, v1.ConditionTypeDrifted) })
	if cause == decide.CauseDrifted && !drifted {
		cause = decide.CauseRequested
	}
	for _, m := range c.machinesIn(u) {
		if m.choice.bound {
			c.fail(GroupsWhole, m.name, "was committed, but is chosen anew")
		}
		earlier := m.choice.promised
		m.choice = choice{cause: cause, at: c.now, promised: map[*pod]time.Time{}}
		for _, p := range m.pods {
			if !p.ready || !c.cache.pods.shows(p.readyAt) || !c.cache.nodes.shows(m.bootAt) {
				continue
			}
			m.choice.promised[p] = c.now
			// A pod that is still released from an earlier try has been waiting since then.
			if slices.ContainsFunc(c.cache.Pods[m.name], func(cached *corev1.Pod) bool {
				return cached.UID == p.object.UID && marks.IsReleased(cached)
			}) || marks.IsReleased(p.object) {
				m.choice.promised[p] = lo.Earliest(p.releasedAt, lo.ValueOr(earlier, p, p.releasedAt))
			}
		}
	}
	c.noteBrakes(c.machinesIn(u), pack.Nodes(u))
	c.note("chosen as "+Happening(cause), namesOf(c.machinesIn(u))...)
}

// checkPastRecall is for the write that makes a removal final: its commit, or else its delete.
func (c *controller) checkPastRecall(m *machine) {
	c.checkBrakes(m)
	// A static pool reaches its replicas in spite of do-not-disrupt, which then holds up only the drain.
	heeds := m.choice.cause != decide.CauseScaledDown
	if heeds && c.cache.nodes.shows(m.protectedAt) {
		c.fail(ProtectionKept, m.name, "has do-not-disrupt")
	}
	for _, p := range m.pods {
		if heeds && c.cache.pods.shows(p.protectedAt) {
			c.fail(ProtectionKept, m.name, "runs %s, which has do-not-disrupt", p.object.Name)
		}
		if p.job && c.cache.pods.shows(p.startedAt) {
			c.checkDeadline(m, p)
		}
	}
}

func (c *controller) checkDeadline(m *machine, job *pod) {
	if !inventory.Passed(m.deadline, c.now) || c.cache.nodes.shows(m.reopenedAt) {
		c.fail(JobsKept, m.name, "runs %s, whose deadline has not come", job.object.Name)
	}
	if since := c.pausedSince(m.pool); !since.IsZero() && m.deadline.After(since) {
		c.fail(PauseHolds, m.name, "runs %s, whose deadline has come during a pause", job.object.Name)
	}
}

// checkDelete is for a delete of Karpenter's that is about to land.
func (c *controller) checkDelete(m *machine) {
	switch {
	case m.choice.cause == decide.CauseNone:
		c.fail(TrueCause, m.name, "is deleted, but no method has chosen it")
	case m.choice.overdrawn:
		c.fail(ReplicasKept, m.name, "is deleted, although another node has gone in its place")
	case m.choice.committedIn == "":
		c.checkPastRecall(m)
	case m.choice.inherited:
		c.note(FinishedLater, m.name)
	}
	for _, other := range m.fellows() {
		if other.undeleted() && other.choice.committedIn == "" {
			c.fail(GroupsWhole, m.name, "is deleted, but no record says that %s must go too", other.name)
		}
	}
}

// fellows are the machines that must go with this one. A replacement joins its group only once the machines that it
// replaces are past recall, and a cache may take 20 seconds to show that.
func (m *machine) fellows() []*machine {
	const longestLag = 20 * time.Second
	apart := slices.ContainsFunc(m.predecessors, func(old *machine) bool {
		return !happenedBefore(old.deletedAt, m.choice.at.Add(-longestLag))
	})
	if apart {
		return nil
	}
	return lo.Without(m.group, m)
}

func (c *controller) checkEviction(m *machine, p *pod) {
	if p.job {
		c.checkDeadline(m, p)
		c.note(JobOverdue, p.object.Name)
	}
	if p.service == nil {
		return
	}
	switch {
	case !p.service.surges:
		if m.pool.paced && byDrift(m.takenBy) && !m.choice.outOfTurn && lo.HasKey(m.choice.promised, p) && !m.choice.forgotten {
			p.service.lostWith, p.service.lostAt = m, c.now
		}
	case slices.ContainsFunc(p.service.pods, func(other *pod) bool { return other != p && other.ready }):
		c.note(Succeeded, p.object.Name)
	case m.owesSuccessor(p):
		c.fail(SuccessorFirst, m.name, "loses %s, and its Deployment has no other Ready pod", p.object.Name)
	}
	if !byKarpenter(m.takenBy) || !lo.HasKey(m.choice.promised, p) {
		p.service.disturbedAt = c.now
	}
}

// owesSuccessor is false where the successor was lost to somebody else, and where a node that must go has waited for
// max-surge-wait.
func (m *machine) owesSuccessor(p *pod) bool {
	if !byKarpenter(m.takenBy) || !lo.HasKey(m.choice.promised, p) || !p.service.disturbedAt.Before(m.choice.at) {
		return false
	}
	mustGo := m.takenBy == decide.CauseScaledDown || m.choice.inherited
	return !mustGo || m.deletedAt.Sub(m.choice.promised[p]) < surgeWait
}
