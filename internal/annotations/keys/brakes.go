package keys

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	str2duration "github.com/xhit/go-str2duration/v2"

	"github.com/karpenter-scaledown/scaledown/pkg/apis"
)

// Brakes is what a NodePool's annotations say of when its nodes may go, and how fast.
type Brakes struct {
	RolloutWindow, ConsolidationWindow Windows
	Rate                               Rate
}

// Rate allows so many nodes in any such span. The zero value is for no limit.
type Rate struct {
	Nodes int
	Span  time.Duration
}

func (r Rate) String() string { return fmt.Sprintf("%d/%s", r.Nodes, str2duration.String(r.Span)) }

const wantWindows = `a cron schedule that names days of the month or of the week but not both, a length of at least a minute ` +
	`and perhaps a time zone, such as "0 2 * * sat for 4h in Europe/Berlin", ` +
	`or up to 50 of those with ";" between them`

var brakeKeys = []poolKey{
	{
		name: apis.RolloutWindowAnnotationKey, want: wantWindows, effect: replacesNone,
		read: func(p *Pool, value string) bool {
			p.Brakes.RolloutWindow = readWindows(value)
			return p.Brakes.RolloutWindow.Set()
		},
	},
	{
		name: apis.ConsolidationWindowAnnotationKey, want: wantWindows, effect: "the pool consolidates only empty nodes",
		read: func(p *Pool, value string) bool {
			p.Brakes.ConsolidationWindow = readWindows(value)
			return p.Brakes.ConsolidationWindow.Set()
		},
	},
	{
		name: apis.MaxRemovalRateAnnotationKey, want: `at least one node and a duration, such as "6/1h"`,
		effect: "drift and consolidation take no node that has pods to evict",
		read: func(p *Pool, value string) bool {
			count, span, _ := strings.Cut(value, "/")
			nodes, err := strconv.ParseUint(normalize(count), 10, 31)
			if err != nil || nodes == 0 || !readDuration(span, time.Second, &p.Brakes.Rate.Span) {
				return false
			}
			p.Brakes.Rate.Nodes = int(nodes)
			return true
		},
	},
}

// PauseLength reads how long a DisruptionPause stands. It is zero for "Never".
func PauseLength(value string) (length time.Duration, ok bool) {
	ok = normalize(value) == "never" || readDuration(value, time.Second, &length)
	return length, ok
}
