package adcore

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// timeOf returns the value of a time input, and whether it has one.
func (m *model) timeOf(in *input, v *value, buffer *[32]byte) (time.Time, bool, error) {
	if v.kind == timeValue {
		moment := time.Unix(int64(v.bits), 0).UTC()
		if !plausible(moment) {
			return moment, false, fmt.Errorf("the year %d is outside 1990 to 2099", moment.Year())
		}
		return moment, true, nil
	}
	text, err := in.textOf(v, buffer)
	if text = strings.TrimSpace(text); text == "" || slices.Contains(m.Missing, text) {
		return time.Time{}, false, err
	}
	moment, err := m.parseTime(text)
	return moment, err == nil, err
}

// parseTime reads ISO 8601 or, if the logs have no time format, a count since the epoch.
func (m *model) parseTime(text string) (time.Time, error) {
	// Digits alone are a count, or else in the time format: as %y%m%d%H, 20011012 is no day of 2001.
	if moment, ok := parseISO(text, m.zone); ok && (trimDigits(text) != "" || m.TimeFormat == "%Y%m%d") {
		return moment, nil
	}
	if m.TimeFormat != "" {
		return time.Time{}, fmt.Errorf("cannot read %s: this scorer supports only ISO 8601, not the time_format %q", excerpt(text), m.TimeFormat)
	}
	if count, ok := parseDecimal(text); ok && 0 < count && count < 1e19 && plausible(fromEpoch(count)) {
		return fromEpoch(count), nil
	}
	return time.Time{}, fmt.Errorf("%s is not a time from 1990 to 2099, in ISO 8601 or since the epoch", excerpt(text))
}

func plausible(moment time.Time) bool {
	year := moment.Year()
	return 1990 <= year && year <= 2099
}

func fromEpoch(count float64) time.Time {
	perSecond := 1.0
	for _, limit := range [...]float64{1e11, 1e14, 1e17} {
		if count >= limit {
			perSecond *= 1000
		}
	}
	seconds, fraction := math.Modf(count / perSecond)
	return time.Unix(int64(seconds), 1000*int64(math.RoundToEven(fraction*1e6))).UTC()
}

// parseISO reads a time to the second. time.Parse would allocate for each layout that it tried in vain.
func parseISO(text string, zone *time.Location) (time.Time, bool) {
	c := cursor{rest: text}
	year := 100*c.twoDigits("", 99) + c.twoDigits("", 99)
	month, day := c.twoDigits("-", 12), c.twoDigits("-", 31)
	var hour, minute, second int
	if c.skip("T") || c.skip(" ") {
		hour = c.twoDigits("", 23)
		if c.continues() {
			minute = c.twoDigits(":", 59)
		}
		if c.continues() {
			second = c.twoDigits(":", 59)
			if c.skip(".") || c.skip(",") {
				c.failed = c.failed || trimDigits(c.rest) == c.rest
				c.rest = trimDigits(c.rest)
			}
		}
	}
	wall := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	if c.failed || month == 0 || wall.Day() != day || !plausible(wall) {
		return wall, false
	}
	if c.rest == "" {
		moment := time.Date(year, time.Month(month), day, hour, minute, second, 0, zone)
		// Go may move a time that a clock change skips back, and the format moves it forward.
		_, offset := moment.Zone()
		return moment.Add(max(0, wall.Sub(moment)-time.Duration(offset)*time.Second)), true
	}
	offset := c.offset()
	return wall.Add(-offset), !c.failed && c.rest == ""
}

// A cursor reads a text from the left, and remembers whether it met anything unexpected.
type cursor struct {
	rest   string
	failed bool
}

func (c *cursor) skip(prefix string) bool {
	found := strings.HasPrefix(c.rest, prefix)
	if found {
		c.rest = c.rest[len(prefix):]
	}
	return found
}

// continues reports whether minutes or seconds come next.
func (c *cursor) continues() bool {
	return strings.HasPrefix(c.rest, ":") || trimDigits(c.rest) != c.rest
}

// twoDigits reads a number of at most `limit`, after an optional separator.
func (c *cursor) twoDigits(separator string, limit int) int {
	c.skip(separator)
	if len(c.rest) < 2 || trimDigits(c.rest[:2]) != "" {
		c.failed = true
		return 0
	}
	number := 10*int(c.rest[0]-'0') + int(c.rest[1]-'0')
	c.rest, c.failed = c.rest[2:], c.failed || number > limit
	return number
}

func (c *cursor) offset() time.Duration {
	if c.skip(" "); c.skip("Z") {
		return 0
	}
	unit := time.Minute
	if c.skip("-") {
		unit = -unit
	} else if !c.skip("+") {
		c.failed = true
	}
	minutes := 60 * c.twoDigits("", 23)
	if c.continues() {
		minutes += c.twoDigits(":", 59)
	}
	return time.Duration(minutes) * unit
}
