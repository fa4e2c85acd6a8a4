package model

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpenter-scaledown/scaledown/internal/annotations/marks"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// faults has the ends of the spells in which most writes of a kind fail.
type faults struct {
	recordsUntil, deletesUntil time.Time
	// crashAt is the time of a crash that is aimed at a commit.
	crashAt time.Time
}

// outcome is how a write ends.
type outcome int

const (
	succeeded outcome = iota
	refused
	// A write that has timed out is lost or has landed. The writer cannot tell which.
	lost
	landed
)

func (o outcome) lands() bool { return o == succeeded || o == landed }

// outcomeOf decides how a write ends, given the end of its kind's spell.
func (w *world) outcomeOf(spellUntil time.Time) outcome {
	if w.now.Before(spellUntil) && !w.chance(4) || w.mishap(40) {
		return pick(w, []outcome{refused, lost, landed})
	}
	return succeeded
}

// dealFaults begins the faults that do not wait for a write.
func (w *world) dealFaults() {
	if w.chance(60) {
		w.faults.recordsUntil = w.within(6)
	}
	if w.chance(60) {
		w.faults.deletesUntil = w.within(6)
	}
	if w.chance(5) {
		w.wipe()
	}
	if w.chance(12) {
		w.deleteRecord()
	}
	if w.controller != nil && w.chance(10) {
		w.controller.stall()
	}
	if w.controller != nil && (w.chance(100) || w.now.Equal(w.faults.crashAt)) {
		w.crash()
	}
}

// aimAtCommit makes faults likelier just after a try to commit, where they matter most and would seldom fall.
func (w *world) aimAtCommit() {
	if w.mishap(12) {
		w.faults.deletesUntil, w.faults.crashAt = w.within(2), w.within(3)
	}
}

// wipe takes our annotation off every Node, as a GitOps tool might.
func (w *world) wipe() {
	for _, m := range w.machines {
		if m.node != nil && lo.HasKey(m.node.Annotations, marks.ClosedAnnotationKey) {
			w.editNode(m, func(node *corev1.Node) { delete(node.Annotations, marks.ClosedAnnotationKey) })
			w.note(ClosureWiped, m.name)
		}
	}
}

func (w *world) deleteRecord() {
	inUse := lo.Filter(w.records.list(), func(r *v1alpha1.NodeRemoval, _ int) bool { return lo.HasKey(r.Labels, v1alpha1.InUseLabelKey) })
	if record := pick(w, inUse); record != nil {
		delete(w.records.stored, record.Name)
		w.records.deleted.Insert(record.Name)
		w.noteTurn(record, false)
		w.note(RecordDeleted, record.Name)
	}
}

// crash ends the controller, with all that it and core remember.
func (w *world) crash() {
	w.controller, w.startAt = nil, w.within(2)
	w.note(Crashed)
}

// killed is the panic with which a crash ends an actor's turn.
type killed struct{}

// mayCrash is called after a write, before its writer has heard the answer.
func (c *controller) mayCrash() {
	if c.mishap(200) {
		c.crash()
		panic(killed{})
	}
}

// survive gives one of the controller's actors its turn, unless the controller has crashed.
func (c *controller) survive(actor func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (killed{}) {
			panic(fmt.Sprintf("MODEL_SEED=%d: %v", c.seed, cause))
		}
	}()
	if c.controller == c {
		actor()
	}
}
