package jobtrace

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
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
}

func parseArrival(text string) (arrival, error) {
	since, err := parseDuration(text)
	if err == nil || shortClockPattern.MatchString(text) {
		return arrival{kind: offset, at: time.Time{}.Add(since)}, err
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
	for _, date := range []string{"2006-01-02T", "2006-01-02 ", "2006/1/2 ", "2.1.2006 "} {
		for _, clock := range []string{"15:04:05", "15:04"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z0700 UTC", " UTC"} {
				if at, err := time.Parse(date+clock+zone, strings.ToUpper(text)); err == nil && zone == "" {
					return arrival{kind: localInstant, at: at}, true
				} else if err == nil {
					return arrival{kind: zonedInstant, at: at}, true
				}
			}
		}
	}
	return arrival{}, false
}
