package github

import (
	"context"
	"fmt"

	"github.com/runnerkit/runnerkit/runner"
)

// Enterprise Server offers each job once, in a message, and waits for a scale set to
// acquire it. An offer that was acknowledged can be found again only in a list that
// some servers lack.

// acquire claims offers until the set has limit jobs: GitHub would grant them all.
func (l *listener) acquire(ctx context.Context, limit int) error {
	for len(l.offers) > 0 && l.taken < limit {
		n := min(len(l.offers), limit-l.taken)
		won, err := l.session.acquire(ctx, l.offers[:n])
		if err != nil {
			return err
		}
		l.offers, l.taken = l.offers[n:], l.taken+won
	}
	return nil
}

// secureOffers comes before an acknowledgement. It leaves an offer for which there is
// no room to other scale sets only if the next listener could find it.
func (l *listener) secureOffers(ctx context.Context, limit int) error {
	if err := l.acquire(ctx, limit); err != nil || len(l.offers) == 0 || l.listsOffers {
		return err
	}
	if l.findOffers(ctx) == nil {
		return nil
	}
	return l.acquire(ctx, l.taken+len(l.offers))
}

// findOffers adds the offers that GitHub lists.
func (l *listener) findOffers(ctx context.Context) error {
	listed, err := l.session.offers(ctx)
	l.listsOffers = err == nil
	known := make(map[int64]bool, len(l.offers))
	for _, id := range l.offers {
		known[id] = true
	}
	for _, it := range listed {
		if !known[it.RunnerRequestID] {
			l.offers = append(l.offers, it.RunnerRequestID)
			l.set.noteItem(it)
		}
	}
	return err
}

// recoverOffers is called when the queue is quiet. It looks for offers that the totals
// count and no message has named, and says so if they cannot be found.
func (l *listener) recoverOffers(ctx context.Context, limit int) {
	var problem error
	if available := l.set.available(); available > 0 && len(l.offers) == 0 && l.taken < limit {
		if err := l.findOffers(ctx); err != nil {
			problem = &runner.Error{
				Kind: runner.ErrTemporary,
				Hint: "An earlier listener dropped the offers. If the jobs stay queued, cancel them and run them again.",
				Err:  fmt.Errorf("jobs on offer to the scale set %q (%d) cannot be acquired, since GitHub does not list them: %w", l.set.name, available, err),
			}
		}
	}
	if ctx.Err() == nil && l.set.setOfferProblem(problem) {
		l.report(runner.ProviderNews{Demand: new(l.set.demand(l.owner))})
	}
}
