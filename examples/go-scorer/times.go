package main

import (
	"fmt"
	"math/big"
	"strings"
	"time"
)

// Go takes a fraction after the seconds without the layout naming it.
var (
	isoLayouts = []string{
		"2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02T15", "2006-01-02",
		"20060102T150405", "20060102T1504", "20060102T15", "20060102",
	}
	isoOffsets = []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " Z07", ""}
)

func (m *model) timeOf(value any) (moment time.Time, present bool, err error) {
	text, err := textOf(value)
	text = strings.TrimSpace(text)
	if err != nil || m.isMissing(text) {
		return moment, false, err
	}
	if number, isNumber := parseDecimal(text); isNumber && m.TimeFormat == nil {
		moment = fromEpoch(text, number)
	} else if moment, err = m.parseISO(text); err != nil {
		return moment, false, err
	}
	moment = moment.In(m.zone)
	if moment.Year() < 1990 || moment.Year() > 2099 {
		return moment, false, fmt.Errorf("%.40q is outside the years 1990 to 2099", text)
	}
	return moment, true, nil
}

func fromEpoch(text string, rounded float64) time.Time {
	if rounded < 1 || rounded > 1e19 {
		return time.Time{} // Year 1, which the caller refuses.
	}
	// Exact, since a float could round the last nanosecond of an hour into the next.
	count, ok := new(big.Rat).SetString(text)
	if !ok {
		return time.Time{}
	}
	perSecond := int64(1)
	for _, limit := range []float64{1e11, 1e14, 1e17} {
		if rounded >= limit {
			perSecond *= 1000
		}
	}
	seconds := count.Quo(count, big.NewRat(perSecond, 1))
	return time.Unix(new(big.Int).Quo(seconds.Num(), seconds.Denom()).Int64(), 0)
}

func (m *model) parseISO(text string) (time.Time, error) {
	withT := strings.Replace(text, " ", "T", 1)
	for _, layout := range isoLayouts {
		for _, offset := range isoOffsets {
			if moment, err := time.ParseInLocation(layout+offset, withT, m.zone); err == nil {
				return moment, nil
			}
		}
	}
	if m.TimeFormat != nil {
		return time.Time{}, fmt.Errorf("cannot read %.40q: this scorer supports only ISO 8601, not the time_format %q", text, *m.TimeFormat)
	}
	return time.Time{}, fmt.Errorf("%.40q is neither an ISO 8601 calendar time nor an epoch number", text)
}
