package plan

import (
	"cmp"
	"math"
)

// Amount is so much of what a budget limits.
type Amount [3]int64

// The parts of an [Amount].
const (
	Runners = iota
	MilliCPU
	Memory
)

// AmountOf returns so many runners, cores and bytes.
func AmountOf(runners int, cpu float64, memory int64) Amount {
	return Amount{Runners: int64(runners), MilliCPU: int64(math.Round(cpu * 1000)), Memory: memory}
}

// Plus returns a with n times b added. n may be negative.
func (a Amount) Plus(b Amount, n int) Amount {
	for i := range a {
		a[i] += b[i] * int64(n)
	}
	return a
}

// Exceeds returns the first part of a that is above limit, in which zero means none.
func (a Amount) Exceeds(limit Amount) (part int, exceeds bool) {
	for i := range a {
		if limit[i] > 0 && a[i] > limit[i] {
			return i, true
		}
	}
	return 0, false
}

// Fits reports whether a is within limit.
func (a Amount) Fits(limit Amount) bool {
	_, exceeds := a.Exceeds(limit)
	return !exceeds
}

// Claim is one pool's call on a budget, in runners.
type Claim struct {
	Priority, Weight int
	// Cost is that of one new runner.
	Cost Amount
	// Lingering is held by runners that are slow to leave, and cannot be shared out.
	Lingering Amount
	// Supply is what the pool has, Needed what its jobs need, and Want that with its spares.
	Supply, Needed, Want int
	// CanYield says that the pool has a busy runner that would otherwise take job
	// after job, and none that is about to leave.
	CanYield bool
	// Served orders pools by when each last started a runner.
	Served uint64
}

// Share is a pool's part of a budget.
type Share struct {
	// Runners is the most that the pool may have.
	Runners int
	// Yield asks that one busy runner leave after its job.
	Yield bool
}

// Divide shares out limit. Runners that have or await a job stay. Then waiting
// jobs are served, by priority and weight; then spares, from what is left.
func Divide(limit Amount, claims []Claim) []Share {
	d := division{limit: limit, claims: claims, shares: make([]Share, len(claims))}
	for i, c := range claims {
		d.used, d.lingering = d.used.Plus(c.Lingering, 1), d.lingering.Plus(c.Lingering, 1)
		d.give(i, min(c.Supply, c.Needed))
	}
	// Nothing passes a job that does not fit, or large runners would starve.
	starved := d.fill(func(c Claim) int { return c.Needed }, false)
	d.fill(func(c Claim) int { return min(c.Supply, c.Want) }, true)
	if starved < 0 {
		d.fill(func(c Claim) int { return c.Want }, true)
	} else {
		d.yieldTo(starved)
	}
	d.fill(func(c Claim) int { return c.Supply }, true)
	return d.shares
}

type division struct {
	limit, used, lingering Amount
	claims                 []Claim
	shares                 []Share
}

func (d *division) give(i, n int) {
	d.shares[i].Runners += n
	d.used = d.used.Plus(d.claims[i].Cost, n)
}

// fill raises each share toward its target, one runner at a time, the most
// deserving first. Unless it may pass over a claim that does not fit, it stops
// there and returns its index; otherwise -1.
func (d *division) fill(target func(Claim) int, passOver bool) int {
	all := d.used
	for i, c := range d.claims {
		all = all.Plus(c.Cost, max(0, target(c)-d.shares[i].Runners))
	}
	if all.Fits(d.limit) {
		for i, c := range d.claims {
			d.give(i, max(0, target(c)-d.shares[i].Runners))
		}
		return -1
	}
	for {
		next := -1
		for i, c := range d.claims {
			if d.shares[i].Runners < target(c) && (d.fits(i) || !passOver && d.couldFit(i)) && (next < 0 || d.compare(i, next) < 0) {
				next = i
			}
		}
		if next < 0 || !d.fits(next) {
			return next
		}
		d.give(next, 1)
	}
}

func (d *division) fits(i int) bool { return d.used.Plus(d.claims[i].Cost, 1).Fits(d.limit) }

// couldFit reports whether claim i would fit once all had left that can.
func (d *division) couldFit(i int) bool { return d.lingering.Plus(d.claims[i].Cost, 1).Fits(d.limit) }

// compare is negative if claim i deserves the next runner more than claim j.
func (d *division) compare(i, j int) int {
	a, b := d.claims[i], d.claims[j]
	return cmp.Or(
		cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(d.shares[i].Runners*b.Weight, d.shares[j].Runners*a.Weight),
		cmp.Compare(a.Served, b.Served),
	)
}

// yieldTo picks the pool, if any, whose reusable runners would keep claim s waiting for ever.
func (d *division) yieldTo(s int) {
	starved, has, hog := d.claims[s], d.shares[s].Runners, -1
	for i, c := range d.claims {
		unfair := has == 0 || (has+1)*c.Weight <= (d.shares[i].Runners-1)*starved.Weight
		outranked := c.Priority < starved.Priority || c.Priority == starved.Priority && unfair
		if i != s && c.CanYield && outranked && (hog < 0 || d.compare(i, hog) > 0) {
			hog = i
		}
	}
	if hog >= 0 {
		d.shares[hog].Yield = true
	}
}
