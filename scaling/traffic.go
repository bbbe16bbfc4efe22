package scaling

import (
	"math"
	"time"
)

const (
	slotLength = 10 * time.Minute
	slotsADay  = int64(day / slotLength)
	daysKept   = 28
	// longestGap is how long a pool can go unobserved before that time counts as unknown, not as quiet.
	longestGap = 15 * time.Minute

	// recentMinutes is how far back the correction of the forecast looks, and
	// likenessSlots how far back today is compared with other days.
	recentMinutes = 15
	likenessSlots = 24
)

// shifts let a past day stand for today an hour earlier or later, as after a change of clocks.
var shifts = [...]struct {
	slots  int64
	weight float64
}{{0, 1}, {-6, 0.03}, {6, 0.03}}

// traffic is what is known of when jobs come. Copies share what neither changes.
type traffic struct {
	// minute is the present one, counted from the Unix epoch, and inMinute and inSlot are its jobs so far.
	minute           int64
	inMinute, inSlot float64
	// days holds the jobs of each slot, plus one, by the day's number. Zero is unknown.
	days *[daysKept + 1]*[slotsADay]float32
	// outlook is nil until a slot has begun.
	outlook *outlook

	// recent and expected are the jobs of the last minutes, and what was forecast for them.
	recent, expected float64
	// daily is the jobs of about the last week, over observed days.
	daily, observed float64
	// previous is the jobs of the minute before. swings and volume give how much that varies.
	previous, swings, volume float64
}

// outlook is what past days say of the present slot and the next.
type outlook struct {
	// misfit says how badly each past day, with each shift, has foretold the last hours.
	misfit [daysKept][len(shifts)]float64
	// now and next are each one's jobs a minute, or negative if unknown.
	now, next [daysKept][len(shifts)]float64
}

func newTraffic(now time.Time) traffic {
	// Until it knows better, it takes it that a job has just come.
	return traffic{minute: now.Unix() / 60, days: new([daysKept + 1]*[slotsADay]float32), recent: 1, swings: 2, volume: 2}
}

func (t *traffic) nextMinute() time.Time { return time.Unix((t.minute+1)*60, 0) }

func (t *traffic) slot() int64 { return t.minute / int64(slotLength/time.Minute) }

func (t *traffic) count(jobs int) {
	t.inMinute, t.inSlot = t.inMinute+float64(jobs), t.inSlot+float64(jobs)
}

func (t *traffic) perDay() float64 { return t.daily / max(t.observed, 1) }

// burstiness is about how many jobs come at a time: the variance of a minute's count over its mean.
func (t *traffic) burstiness() float64 { return max(1, t.swings/t.volume) }

// skipTo moves on to now, with what lies between unknown.
func (t *traffic) skipTo(now time.Time) {
	first := t.slot()/slotsADay + 1
	t.minute, t.inMinute, t.inSlot, t.recent, t.expected, t.outlook = now.Unix()/60, 0, 0, 0, 0, nil
	t.days = new(*t.days)
	for n := first; n <= min(t.slot()/slotsADay, first+daysKept); n++ {
		t.days[n%(daysKept+1)] = nil
	}
	t.look()
}

// advance closes each minute before now, and reports whether there was one.
func (t *traffic) advance(now time.Time) bool {
	start := t.minute
	for t.minute < now.Unix()/60 {
		const keepRecent, keepWeek = 1 - 1.0/recentMinutes, 1 - 1.0/(7*24*60)
		expected, _ := t.usual(0)
		t.recent, t.expected = t.recent*keepRecent+t.inMinute, t.expected*keepRecent+expected
		t.daily, t.observed = t.daily*keepWeek+t.inMinute, t.observed*keepWeek+1.0/(24*60)
		// The difference of two minutes is little moved by the time of day.
		t.swings = t.swings*keepWeek + (t.inMinute-t.previous)*(t.inMinute-t.previous)/2
		t.volume = t.volume*keepWeek + t.inMinute + 1e-9
		t.previous, t.inMinute = t.inMinute, 0

		slot := t.slot()
		if t.minute++; t.slot() != slot {
			t.closeSlot(slot)
		}
	}
	return t.minute != start
}

func (t *traffic) closeSlot(slot int64) {
	var today [slotsADay]float32
	index := slot / slotsADay % (daysKept + 1)
	if known := t.days[index]; known != nil {
		today = *known
	}
	today[slot%slotsADay] = float32(t.inSlot + 1)
	t.days = new(*t.days)
	if t.days[index] = &today; (slot+1)%slotsADay == 0 {
		t.days[(index+1)%(daysKept+1)] = nil
	}
	if t.outlook != nil {
		t.outlook = new(*t.outlook)
		for ago := range daysKept {
			for i := range shifts {
				misfit := &t.outlook.misfit[ago][i]
				*misfit = *misfit*(1-1.0/likenessSlots) + t.surprise(t.outlook.now[ago][i], t.inSlot, slotLength.Minutes())
			}
		}
	}
	t.inSlot = 0
	t.look()
}

// surprise is how unlikely so many jobs in so many minutes were at a rate, as a deviance.
// It is bounded, so that one burst does not rule a day out.
func (t *traffic) surprise(rate, jobs, minutes float64) float64 {
	if rate < 0 {
		return 0.5
	}
	burst := t.burstiness()
	expected, seen := rate*minutes/burst+0.2, jobs/burst+0.2
	return min(3, (expected-seen+seen*math.Log(seen/expected))/(1+expected/20))
}

// look reads what each past day had around this time.
func (t *traffic) look() {
	next := new(outlook)
	if t.outlook != nil {
		next.misfit = t.outlook.misfit
	}
	for ago := range daysKept {
		for i, shift := range shifts {
			then := t.slot() - int64(ago+1)*slotsADay + shift.slots
			next.now[ago][i], next.next[ago][i] = t.around(then), t.around(then+1)
		}
	}
	t.outlook = next
}

// around returns the jobs a minute around a past slot, or -1 if it is unknown.
func (t *traffic) around(slot int64) float64 {
	var jobs, weights float64
	for i, weight := range [...]float64{1, 2, 3, 2, 1} {
		at := slot + int64(i) - 2
		if at < 0 || t.slot()/slotsADay-at/slotsADay > daysKept {
			continue
		}
		if known := t.days[at/slotsADay%(daysKept+1)]; known != nil && known[at%slotsADay] > 0 {
			jobs, weights = jobs+weight*float64(known[at%slotsADay]-1), weights+weight
		}
	}
	if weights == 0 {
		return -1
	}
	return jobs / weights / slotLength.Minutes()
}

// usual returns the jobs a minute that past days foretell for a little ahead, and false if there is no such day.
func (t *traffic) usual(ahead time.Duration) (float64, bool) {
	if t.outlook == nil {
		return 0, false
	}
	// How far the moment lies from the middle of this slot toward that of the next.
	toward := min(1, max(0, (float64(t.minute%10)+ahead.Minutes())/slotLength.Minutes()-0.5))
	var jobs, weights float64
	for ago := range daysKept {
		prior := 1 / (1 + float64(ago)/14)
		if (ago+1)%7 == 0 {
			prior *= 8 // The same day of the week.
		}
		for i, shift := range shifts {
			if now := t.outlook.now[ago][i]; now >= 0 {
				weight := prior * shift.weight * math.Exp(-t.outlook.misfit[ago][i]/2)
				jobs, weights = jobs+weight*(now+toward*(max(0, t.outlook.next[ago][i])-now)), weights+weight
			}
		}
	}
	if weights == 0 {
		return 0, false
	}
	return jobs / weights, true
}

// rate returns the jobs an hour that are expected once a runner that is ordered now is ready.
func (t *traffic) rate(startTime time.Duration) float64 {
	usual, known := t.usual(startTime)
	// The last minutes count for as much as chance cannot explain them.
	gap, trust := t.recent-t.expected, 1.0
	if known {
		surprise := gap * gap / (t.burstiness()*(t.recent+t.expected)/4 + 1)
		trust = surprise / (surprise + 6)
	}
	return 60 * max(0, usual+trust*gap/recentMinutes)
}
