package plan

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

// unseenPatience is how long a budget waits to learn what one of its pools holds.
// After that a backend that is down must not stop the other pools.
const unseenPatience = time.Minute

// Budget is a limit that pools share.
type Budget struct {
	Name  string
	Limit Amount
}

// Ledger keeps pools within their budgets. It is the one thing that planners share,
// and is safe for concurrent use. The zero value has no budget.
type Ledger struct {
	mu       sync.Mutex
	budgets  []Budget
	accounts []*Account
	served   uint64
}

// Account is one pool's entry in a [Ledger].
type Account struct {
	ledger *Ledger
	pool   string
	wake   func()

	// The ledger's lock guards the rest.
	budget string
	// unseenUntil is set while it is unknown what the pool holds.
	unseenUntil time.Time
	claim       Claim
	held        Amount
	share       Share
}

// Grant is the answer to a claim.
type Grant struct {
	Share
	Starts int
	// RetryAt is set if starts wait for another pool's first list.
	RetryAt time.Time
}

// Open returns an account that draws on no budget. wake asks the pool for a pass, and must not block.
func (l *Ledger) Open(pool string, wake func()) *Account {
	return &Account{ledger: l, pool: pool, wake: wake}
}

// SetBudgets replaces the budgets.
func (l *Ledger) SetBudgets(budgets []Budget) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.budgets = budgets
	for _, budget := range budgets {
		l.divide(budget.Name, nil)
	}
}

func (l *Ledger) limit(budget string) Amount {
	if i := slices.IndexFunc(l.budgets, func(b Budget) bool { return b.Name == budget }); i >= 0 {
		return l.budgets[i].Limit
	}
	return Amount{}
}

func (l *Ledger) members(budget string) []*Account {
	return slices.DeleteFunc(slices.Clone(l.accounts), func(a *Account) bool { return a.budget != budget })
}

// divide shares a budget out afresh, and wakes the pools that this concerns.
func (l *Ledger) divide(budget string, asking *Account) {
	members := l.members(budget)
	claims := make([]Claim, len(members))
	for i, a := range members {
		claims[i] = a.claim
	}
	for i, share := range Divide(l.limit(budget), claims) {
		a := members[i]
		if a != asking && (share != a.share || share.Runners > a.claim.Supply) {
			a.wake()
		}
		a.share = share
	}
}

// Join moves the account to the named budget, or, for an empty name, out of all.
func (a *Account) Join(now time.Time, budget string) {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	old := a.budget
	if old == budget {
		return
	}
	l.accounts = slices.DeleteFunc(l.accounts, func(other *Account) bool { return other == a })
	a.budget, a.unseenUntil, a.claim, a.held, a.share = budget, now.Add(unseenPatience), Claim{}, Amount{}, Share{}
	if budget != "" {
		l.accounts = append(l.accounts, a)
	}
	l.divide(old, a)
}

// draw records what the pool holds and wants, and reserves up to so many starts.
func (a *Account) draw(now time.Time, claim Claim, held Amount, starts int) Grant {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.budget == "" {
		return Grant{Starts: starts, Share: Share{Runners: math.MaxInt}}
	}
	claim.Served = a.claim.Served
	if claim != a.claim || held != a.held || !a.unseenUntil.IsZero() {
		a.claim, a.held, a.unseenUntil = claim, held, time.Time{}
		l.divide(a.budget, a)
	}
	g := Grant{Share: a.share}
	if starts == 0 {
		return g
	}
	var used Amount
	for _, member := range l.members(a.budget) {
		if now.Before(member.unseenUntil) {
			g.RetryAt = member.unseenUntil
			return g
		}
		used = used.Plus(member.held, 1)
	}
	// A share may still be held by runners that are leaving.
	for g.Starts < min(starts, a.share.Runners-claim.Supply) && used.Plus(claim.Cost, g.Starts+1).Fits(l.limit(a.budget)) {
		g.Starts++
	}
	if g.Starts > 0 {
		l.served++
		a.held, a.claim.Supply, a.claim.Served = held.Plus(claim.Cost, g.Starts), claim.Supply+g.Starts, l.served
	}
	return g
}

// Shortage is why a budget grants a pool no more. The zero value means that what is left is kept for others.
type Shortage struct {
	// Unseen names a pool whose runners the budget has yet to learn of.
	Unseen string
	// Part of Limit is used up by the pools in Users, the largest first.
	Limit Amount
	Part  int
	Users []string
}

// Shortage says why the account gets no further runner.
func (a *Account) Shortage(now time.Time) Shortage {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	members, used := l.members(a.budget), a.claim.Cost
	for _, member := range members {
		if now.Before(member.unseenUntil) {
			return Shortage{Unseen: member.pool}
		}
		used = used.Plus(member.held, 1)
	}
	part, full := used.Exceeds(l.limit(a.budget))
	if !full {
		return Shortage{}
	}
	shortage := Shortage{Limit: l.limit(a.budget), Part: part}
	slices.SortStableFunc(members, func(x, y *Account) int { return cmp.Compare(y.held[part], x.held[part]) })
	for _, member := range members {
		if member.held[part] > 0 {
			shortage.Users = append(shortage.Users, member.pool)
		}
	}
	return shortage
}
