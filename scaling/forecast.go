package scaling

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// ForecastConfig configures [Forecast].
type ForecastConfig struct {
	// Warm is the share of jobs that should find a runner ready, such as 0.9.
	Warm float64
	// History holds when earlier jobs were queued, so that a restart forgets nothing.
	// The last four weeks count. With none, the forecast learns as it goes.
	History []time.Time
	// StartTime is how long a runner takes to come online, until the pool has measured that. Zero means one minute.
	StartTime time.Duration
}

// Forecast wants one runner for each job, and the fewest spares with which the share
// config.Warm of all jobs find a runner ready. It keeps spares where they serve
// the most jobs, so one that comes alone at night may start cold.
//
// It expects today to go like the past days that today has so far been most like,
// and corrects that by the last few minutes. Its memory, of about 20 KB, is in
// [Snapshot.Previous].
func Forecast(config ForecastConfig) Scaler {
	f := forecast{warm: config.Warm, startTime: cmp.Or(config.StartTime, time.Minute)}
	if len(config.History) > 0 && f.Validate() == nil {
		f.primed = f.rehearse(slices.SortedFunc(slices.Values(config.History), time.Time.Compare))
	}
	return f
}

type forecast struct {
	warm      float64
	startTime time.Duration
	// primed is what was learnt from the history, or nil.
	primed *model
}

// model is all that a forecast remembers. One that is in a [Decision] is never changed.
type model struct {
	traffic traffic
	// price is the least number of jobs an hour that a spare must start warm, as its logarithm.
	price float64
	// jobs counts those that have taught the price.
	jobs float64
	// ready is how many runners were free for a new job at the last snapshot.
	ready  int
	spares int
	reason string
}

const (
	// The price is kept between a job a week and ten a minute.
	lowestPrice, highestPrice = -5.1, 6.4
	// dailyPull is how far a day in which every job started cold would lower the price.
	dailyPull = 8
)

func (f forecast) Validate() error {
	var mistakes fields.List
	if !(f.warm > 0 && f.warm < 1) {
		mistakes.Addf("Warm", "is %g: give a fraction between 0 and 1, such as 0.9", f.warm)
	}
	if f.startTime < 0 {
		mistakes.Addf("StartTime", "is %s: give zero or more", f.startTime)
	}
	return mistakes.Err()
}

func (f forecast) Scale(s Snapshot) Decision {
	d := Demand().Scale(s)
	if f.Validate() != nil {
		return d
	}
	m, arrived := cmp.Or(s.Previous.model, f.primed), s.Arrived
	if m == nil {
		m = &model{traffic: newTraffic(s.Time)}
	}
	if s.Previous.model == nil {
		arrived = 0 // They came at some time before.
	}
	ready := max(0, s.Idle-s.Waiting)
	if next := m.traffic.nextMinute(); arrived > 0 || ready != m.ready || m.reason == "" || !s.Time.Before(next) {
		m = new(*m)
		if s.Time.Sub(next) > longestGap {
			m.traffic.skipTo(s.Time)
		}
		f.advance(m, s.Time, cmp.Or(s.StartTime, f.startTime))
		m.traffic.count(arrived)
		if !s.Limited { // Cold starts are then no sign of too few spares.
			f.learn(m, min(arrived, m.ready), arrived)
		}
		m.ready = ready
	}
	d.model, d.Recheck = m, m.traffic.nextMinute()
	d.Want, d.Reason = add(d.Want, m.spares), d.Reason+", "+m.reason
	return d
}

// advance brings m up to now, and chooses the spares anew if a minute has passed.
func (f forecast) advance(m *model, now time.Time, startTime time.Duration) {
	if !m.traffic.advance(now) && m.reason != "" {
		return
	}
	rate, burst := m.traffic.rate(startTime), m.traffic.burstiness()
	m.spares = bestSpares(rate, burst, startTime, math.Exp(m.price))
	m.reason = fmt.Sprintf("%d spare so that %.4g%% of jobs start warm (about %.0f jobs an hour are expected, %.0f at a time, and a start takes %s)",
		m.spares, 100*f.warm, rate, burst, startTime.Round(100*time.Millisecond))
}

// learn moves the price, so that in the long run just the wanted share starts warm.
func (f forecast) learn(m *model, warm, arrived int) {
	m.jobs += float64(arrived)
	// The first jobs teach the most.
	step := min(0.1, max(dailyPull/max(m.traffic.perDay(), 1), 20/(m.jobs+200)))
	m.price = min(max(m.price+step*(float64(warm)-f.warm*float64(arrived)), lowestPrice), highestPrice)
}

// rehearse learns from past jobs, as if it had chosen the spares for them.
func (f forecast) rehearse(history []time.Time) *model {
	since := history[len(history)-1].Add(-daysKept * day)
	history = history[slices.IndexFunc(history, func(t time.Time) bool { return t.After(since) }):]
	m, replacing := &model{traffic: newTraffic(history[0])}, 0
	for i, queued := range history {
		f.advance(m, queued, f.startTime)
		m.traffic.count(1)
		for queued.Sub(history[replacing]) > f.startTime {
			replacing++
		}
		// It is warm unless the jobs of the last start time have taken every spare.
		f.learn(m, min(1, max(0, m.spares-(i-replacing))), 1)
	}
	return m
}

// bestSpares returns the number of spares whose warm starts an hour most exceed
// price times their idle share.
//
// Each job takes a runner and orders another. So it starts warm if the jobs that came
// within one start time before it are fewer than the spares.
func bestSpares(perHour, burst float64, startTime time.Duration, price float64) (best int) {
	mean := perHour * startTime.Hours()
	// A job also has, on average, half of the rest of its burst before it.
	ahead := (burst - 1) / 2
	atAnyTime := counts{mean: mean, variance: mean * burst}
	beforeAJob := counts{mean: mean + ahead, variance: mean*burst + ahead*(1+ahead/2)}
	var gain, bestGain, idle float64
	for n := range int(min(beforeAJob.mean+8*math.Sqrt(beforeAJob.variance)+3, 1e5)) {
		idle += atAnyTime.probability(n)
		if gain += perHour*beforeAJob.probability(n) - price*idle; gain > bestGain {
			best, bestGain = n+1, gain
		}
	}
	return best
}

// counts is a negative binomial distribution, which suits arrivals that come in bursts.
type counts struct{ mean, variance float64 }

func (c counts) probability(n int) float64 {
	mean, k := max(c.mean, 1e-9), float64(n)
	p := mean / max(c.variance, 1.001*mean)
	r := mean * p / (1 - p)
	logGamma := func(x float64) float64 {
		value, _ := math.Lgamma(x)
		return value
	}
	return math.Exp(logGamma(k+r) - logGamma(k+1) - logGamma(r) + r*math.Log(p) + k*math.Log(1-p))
}
