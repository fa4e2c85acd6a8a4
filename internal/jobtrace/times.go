package jobtrace

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
)

var (
	secondsPattern = regexp.MustCompile(`^[0-9.]+$`)
	clockPattern   = regexp.MustCompile(`^([0-9]{1,2}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$`)
	// These two can be read in two ways.
	shortClockPattern = regexp.MustCompile(`^[0-9]+:[0-9]{2}(\.[0-9]+)?$`)
	slashDatePattern  = regexp.MustCompile(`^[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2,4}\b`)
	// Unix times since 2001 have 10 digits in seconds, and 13 in milliseconds.
	unixPattern = regexp.MustCompile(`^([1-9][0-9]{9})(?:\.([0-9]+)|([0-9]{3}))?$`)
)

// parseDuration takes seconds, a Go duration, or hours, minutes and seconds with colons.
func parseDuration(text string) (time.Duration, error) {
	switch text = withoutExponent(text); {
	case shortClockPattern.MatchString(text):
		return 0, errors.New("this may be hours and minutes, or minutes and seconds; write all three, as in 1:30:00")
	case secondsPattern.MatchString(text):
		text += "s"
	default:
		text = clockPattern.ReplaceAllString(text, "${1}h${2}m${3}s")
	}
	if d, err := time.ParseDuration(text); err == nil && d >= 0 && d <= MaxTime {
		return d, nil
	}
	return 0, errors.New("want a time such as 90, 1m30s or 0:01:30, up to 24h")
}

// arrivalKind says how an arrival is written. Those of different kinds cannot be compared.
type arrivalKind string

const (
	offset       arrivalKind = "a time since the start"
	zonedInstant arrivalKind = "a timestamp with a time zone"
	localInstant arrivalKind = "a timestamp without a time zone"
)

// arrival is a moment. That of an offset counts from the zero time.
type arrival struct {
	kind arrivalKind
	at   time.Time
	// bare says that it is an offset without a unit.
	bare bool
}

func parseArrival(text string) (arrival, error) {
	since, err := parseDuration(text)
	if err == nil || shortClockPattern.MatchString(text) {
		return arrival{kind: offset, at: time.Time{}.Add(since), bare: secondsPattern.MatchString(withoutExponent(text))}, err
	}
	// One in exponent form has lost digits.
	if parts := unixPattern.FindStringSubmatch(text); parts != nil {
		seconds, _ := strconv.ParseInt(parts[1], 10, 64)
		fraction, _ := time.ParseDuration("0." + parts[2] + parts[3] + "s")
		return arrival{kind: zonedInstant, at: time.Unix(seconds, int64(fraction))}, nil
	}
	if a, ok := parseTimestamp(text); ok {
		return a, nil
	}
	if slashDatePattern.MatchString(text) {
		return arrival{}, errors.New("the day and the month may be in either order; write the year first, as in 2030-01-31 09:00:00")
	}
	return arrival{}, errors.New("want the time since the start, such as 90 or 1m30s, up to 24h, or a timestamp such as 2030-01-31T09:00:00Z")
}

// parseTimestamp takes RFC 3339, and its relatives from spreadsheets and databases. Go allows a fraction after any seconds.
func parseTimestamp(text string) (arrival, bool) {
	text = strings.ToUpper(text)
	date, ok := lo.Find([]string{"2006-01-02T", "2006-01-02 ", "2006/1/2 ", "2.1.2006 "}, func(layout string) bool {
		_, err := time.Parse(layout, text[:strings.IndexAny(text, "T ")+1])
		return err == nil
	})
	if !ok {
		return arrival{}, false
	}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z0700 UTC", " UTC"} {
			if at, err := time.Parse(date+clock+zone, text); err == nil {
				return arrival{kind: lo.Ternary(zone == "", localInstant, zonedInstant), at: at}, true
			}
		}
	}
	return arrival{}, false
}

// A spreadsheet keeps a date as the days since the end of 1899. These are the first days of 2000 and of 2100.
const (
	firstSerialDate = 36526
	lastSerialDate  = 73051
	daysInYear      = 366
)

// areSerialDates reports whether the arrivals are days within one year. As seconds they would mean ten idle hours or
// more, and then every job within about six minutes.
func areSerialDates(arrivals []arrival) bool {
	numbers := lo.Map(arrivals, func(a arrival, _ int) float64 { return a.at.Sub(time.Time{}).Seconds() })
	least, most := lo.Min(numbers), lo.Max(numbers)
	return lo.EveryBy(arrivals, func(a arrival) bool { return a.bare }) &&
		least >= firstSerialDate && most < lastSerialDate && most-least <= daysInYear
}

// clockChangeWarning tells if timestamps without a zone span a change of clocks in the one that they most likely mean.
func clockChangeWarning(arrivals []arrival, zone *time.Location) string {
	if arrivals[0].kind != localInstant {
		return ""
	}
	offsetAt := func(t time.Time) int {
		_, seconds := time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone).Zone()
		return seconds
	}
	times := lo.Map(arrivals, func(a arrival, _ int) time.Time { return a.at })
	// The hour that is repeated may be given either offset, so the look reaches beyond both ends.
	first, last := lo.Earliest(times...), lo.Latest(times...)
	if offsetAt(first.Add(-time.Hour)) == offsetAt(last.Add(time.Hour)) {
		return ""
	}
	return fmt.Sprintf("the arrivals have no time zone, and this machine's clocks change around %s; "+
		"they are read as if none did, so add each one's offset, as in +01:00", last.Format(time.DateOnly))
}
