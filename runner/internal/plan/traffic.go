package plan

import "time"

// traffic measures how jobs arrive and how long runners take to start, for the scaler.
type traffic struct {
	// begun counts the jobs that were seen to begin.
	begun int
	// seen counts those that have arrived, and told those that the scaler knows of.
	seen, told int
	// withdrawn counts the jobs that left without beginning, and shortSince is since when some seem to have.
	withdrawn  int
	shortSince time.Time

	startTime time.Duration
}

// arrived returns the jobs that the scaler has yet to be told of, given those not seen to begin.
func (t *traffic) arrived(now time.Time, pending int) int {
	// A job leaves the queue a moment before it is seen on its runner, so only a lasting shortfall is a withdrawal.
	switch total := t.begun + t.withdrawn + pending; {
	case total >= t.seen:
		t.seen, t.shortSince = total, time.Time{}
	case t.shortSince.IsZero():
		t.shortSince = now
	case now.Sub(t.shortSince) >= doubtPatience:
		t.withdrawn, t.shortSince = t.withdrawn+t.seen-total, time.Time{}
	}
	return t.seen - t.told
}

// started averages over about the last ten runners.
func (t *traffic) started(took time.Duration) {
	if t.startTime == 0 {
		t.startTime = took
	}
	t.startTime += (took - t.startTime) / 10
}
