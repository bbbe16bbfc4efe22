package scaling

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// Window is a stretch of time in a [Schedule], and what holds during it. One that
// sets no size only shuts out the windows after it.
type Window struct {
	// Name shows in reasons. It defaults to the window's times.
	Name string

	// Days and Dates are those on which the window opens: any of either. With
	// neither, it opens every day. A date is written like "2026-12-24".
	Days  []time.Weekday
	Dates []string
	// From is the first minute of the window, and To the first after it, written
	// like "09:00". They default to "00:00" and "24:00". If To is before From,
	// the window runs across midnight into the next day.
	From, To string

	// Spare is added to the wanted size, which is then raised to Min.
	Spare, Min int
	// Max, if not nil, is a ceiling. Runners above it leave as they come free, and
	// at zero every job waits.
	Max *int
}

const day = 24 * time.Hour

// window is a Window that has been read. One with a mistake never opens.
type window struct {
	Window
	from, to time.Duration
	err      error
}

func parseWindow(given Window) window {
	var mistakes fields.List
	w := window{Window: given}
	w.Days, w.Dates = slices.Clone(w.Days), slices.Clone(w.Dates)
	w.From, w.To = cmp.Or(w.From, "00:00"), cmp.Or(w.To, "24:00")
	w.Name = cmp.Or(w.Name, w.From+"-"+w.To)
	if w.Max != nil {
		w.Max = new(*w.Max)
	}
	w.readTimes(&mistakes)
	w.checkSizes(&mistakes)
	w.err = mistakes.Err()
	return w
}

func (w *window) readTimes(mistakes *fields.List) {
	for i, weekday := range w.Days {
		if weekday < time.Sunday || weekday > time.Saturday {
			mistakes.Addf(fmt.Sprintf("Days[%d]", i), "is %d: give a weekday, from Sunday (0) to Saturday (6)", weekday)
		}
	}
	for i, date := range w.Dates {
		if _, err := time.Parse(time.DateOnly, date); err != nil {
			mistakes.Addf(fmt.Sprintf("Dates[%d]", i), `is %q: give a date like "2026-12-24"`, date)
		}
	}
	from, fromOK := parseClock(w.From)
	if fromOK = fromOK && from < day; !fromOK {
		mistakes.Addf("From", `is %q: give a time from "00:00" to "23:59"`, w.From)
	}
	to, toOK := parseClock(w.To)
	if !toOK {
		mistakes.Addf("To", `is %q: give a time from "00:00" to "24:00"`, w.To)
	}
	if fromOK && toOK && from == to {
		mistakes.Addf("To", "is the same as From: for a whole day, leave both out")
	}
	w.from, w.to = from, to
}

func (w *window) checkSizes(mistakes *fields.List) {
	if w.Spare < 0 {
		mistakes.Addf("Spare", "is %d: give zero or more runners", w.Spare)
	}
	if w.Min < 0 {
		mistakes.Addf("Min", "is %d: give zero or more runners", w.Min)
	}
	if least := max(w.Min, 0); w.Max != nil && *w.Max < least {
		mistakes.Addf("Max", "is %d: give at least Min, which is %d", *w.Max, least)
	}
}

func parseClock(text string) (clock time.Duration, ok bool) {
	if text == "24:00" {
		return day, true
	}
	t, err := time.Parse("15:04", text)
	return clockOf(t), err == nil
}

// clockOf returns what the wall clock reads, which is not always the time since midnight.
func clockOf(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
}

func (w window) isOpen(now time.Time) bool {
	year, month, date := now.Date()
	today, clock := time.Date(year, month, date, 0, 0, 0, 0, time.UTC), clockOf(now)
	switch {
	case w.err != nil:
		return false
	case w.from < w.to:
		return w.from <= clock && clock < w.to && w.opensOn(today)
	default:
		return clock >= w.from && w.opensOn(today) || clock < w.to && w.opensOn(today.Add(-day))
	}
}

func (w window) opensOn(date time.Time) bool {
	return len(w.Days)+len(w.Dates) == 0 || slices.Contains(w.Days, date.Weekday()) || slices.Contains(w.Dates, date.Format(time.DateOnly))
}

func (w window) apply(d Decision, s Snapshot) Decision {
	if w.Spare > 0 {
		d = d.raise(add(d.Want, w.Spare), fmt.Sprintf("%d spare during %s", w.Spare, w.Name))
	}
	d = d.raise(w.Min, fmt.Sprintf("at least %d during %s", w.Min, w.Name))
	if w.Max == nil || d.Capped && d.Want <= *w.Max || d.ceiling != nil && *d.ceiling <= *w.Max {
		return d
	}
	d.ceiling = w.Max
	// With too many runners, only those above Max are to leave at once.
	if max(d.Want, s.Busy+s.Idle+s.Starting) > *w.Max {
		d.Want, d.Capped = *w.Max, true
		d.Reason += fmt.Sprintf(", at most %d during %s", *w.Max, w.Name)
	}
	return d
}
