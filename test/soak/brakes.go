package soak

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
	"github.com/karpenter-scaledown/scaledown/pkg/apis/v1alpha1"
)

// A pause binds from the write that confirms it, which is when the command returns. Writes come in order, so it gets no
// allowance for lag.
type pause struct {
	pool        string
	from, until time.Time
}

func (r *Replay) applyPause(object *v1alpha1.DisruptionPause, gone bool) {
	p, known := r.pauses[object.Name]
	switch {
	case known && gone:
		p.until = lo.Earliest(p.until, r.now)
		r.note("pause %s ends", object.Name)
	case !known && len(object.Status.SeenBy) > 0:
		until := object.CreationTimestamp.Add(lo.Must(time.ParseDuration(object.Spec.For)))
		r.pauses[object.Name] = &pause{pool: object.Spec.NodePool, from: r.now, until: until}
		r.note("pause %s of %q holds", object.Name, object.Spec.NodePool)
	}
}

func (r *Replay) pausedAt(pool string, at time.Time) bool {
	return lo.SomeBy(lo.Values(r.pauses), func(p *pause) bool {
		return (p.pool == "" || p.pool == pool) && !at.Before(p.from) && at.Before(p.until)
	})
}

// checkCommit is for the write that puts a removal past recall: that of its record, or else its delete.
func (r *Replay) checkCommit(m *machine) {
	p := r.poolOf(m)
	if m.pastRecall || m.Annotations[LostAnnotationKey] != "" || p.gone || m.lost && !m.expired() {
		return
	}
	m.pastRecall = true
	if r.pausedAt(p.Name, r.now) {
		r.violate(PausePassed, "the removal of %s is committed while its pool is paused", m.Name)
	}
	if m.rate == "" || m.rate != p.Annotations[apis.MaxRemovalRateAnnotationKey] || !m.is(v1.ConditionTypeDisruptionReason) {
		return
	}
	count, span, _ := strings.Cut(m.rate, "/")
	since := r.now.Add(writeLag - lo.Must(time.ParseDuration(span)))
	p.rated = append(slices.DeleteFunc(p.rated, func(at time.Time) bool { return at.Before(since) }), r.now)
	if allowed := lo.Must(strconv.Atoi(count)); len(p.rated) > allowed {
		r.violate(RatePassed, "with %s, %d nodes have gone under a max-removal-rate of %s", m.Name, len(p.rated), m.rate)
	} else if len(p.rated) == allowed {
		r.report.Seen[RateReached]++
	}
}

// checkStart judges a machine that core has chosen against its pool's window, and notes the rate that it falls under.
func (r *Replay) checkStart(m *machine) {
	m.rate = ""
	if m.reason == v1.DisruptionReasonEmpty || m.hurried && m.reason == v1.DisruptionReasonDrifted {
		return
	}
	key := lo.Ternary(m.reason == v1.DisruptionReasonDrifted, apis.RolloutWindowAnnotationKey, apis.ConsolidationWindowAnnotationKey)
	// No window is shorter than noticeTime.
	if window := r.settledKey(m, key); window != "" && !open(window, r.now) && !open(window, r.now.Add(-noticeTime)) {
		r.violate(WindowPassed, "%s is chosen as %s outside %q", m.Name, m.reason, window)
	}
	if slices.ContainsFunc(r.podsOn(m.Status.NodeName), func(p *pod) bool {
		return p.owner().Kind == "ReplicaSet" && p.Annotations[apis.SkipRescheduleAnnotationKey] == "" && p.active() && !r.lately(p.boundAt)
	}) {
		m.rate = r.settledKey(m, apis.MaxRemovalRateAnnotationKey)
	}
}

// settledKey returns the value that a key of the machine's pool has in every version that a controller may be acting on.
func (r *Replay) settledKey(m *machine, key string) string {
	values := lo.UniqMap(r.recentVersions(r.poolOf(m)), func(version *v1.NodePool, _ int) string { return version.Annotations[key] })
	return lo.Ternary(len(values) == 1, values[0], "")
}

var windowText = regexp.MustCompile(`^(.+) for (\S+) in (\S+)$`)

func open(window string, at time.Time) bool {
	parts := windowText.FindStringSubmatch(window)
	starts := lo.Must(cron.ParseStandard("TZ=" + parts[3] + " " + parts[1]))
	return !starts.Next(at.Add(-lo.Must(time.ParseDuration(parts[2])))).After(at)
}

// countKept is for a machine whose answer has changed.
func (r *Replay) countKept(m *machine) {
	if activity, counted := map[apis.Reason]Activity{apis.ReasonPaused: KeptByPause, apis.ReasonOutsideWindow: KeptByWindow}[apis.Reason(m.answer().Reason)]; counted {
		r.report.Seen[activity]++
	}
}

// noteHurry remembers for good that the replace key has said "now" on the machine, for its group too.
func (r *Replay) noteHurry(m *machine) {
	if m == nil || m.Annotations[apis.ReplaceAnnotationKey] != apis.ReplaceNow && r.nodeOf(m).Annotations[apis.ReplaceAnnotationKey] != apis.ReplaceNow {
		return
	}
	group := r.groupOf(m)
	for _, other := range r.members(r.poolOf(m)) {
		other.hurried = other.hurried || other == m || group != "" && r.groupOf(other) == group
	}
}

// mayPassTurns is true of a machine that is replaced "now", and of one that may be on the way back from the turn which has
// launched it or a member of its group.
func (r *Replay) mayPassTurns(m *machine) bool {
	p, group := r.poolOf(m), r.groupOf(m)
	return m.hurried || !p.turnSince.IsZero() && slices.ContainsFunc(r.members(p), func(other *machine) bool {
		return (other == m || group != "" && r.groupOf(other) == group) && !other.CreationTimestamp.Add(time.Second).Before(p.turnSince)
	})
}
