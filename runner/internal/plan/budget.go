package plan

import (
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

// Budget is a limit that pools share, and that may lie within another.
type Budget struct {
	Name, Parent string
	Limit        Amount
}

// Claim is one pool's call on a budget, in runners.
type Claim struct {
	Budget           string
	Priority, Weight int
	// Cost is that of one new runner, and SupplyCost that of one that the pool has.
	Cost, SupplyCost Amount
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
