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
	// line is that budget and those that it lies within, the outermost first.
	line []Budget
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
	for _, a := range l.accounts {
		a.line = lineage(budgets, a.budget)
	}
	for _, budget := range budgets {
		if budget.Parent == "" {
			l.divide(budget.Name, nil)
		}
	}
}

// members returns the accounts that draw on a budget, or on one within it.
func (l *Ledger) members(budget string) []*Account {
	return slices.DeleteFunc(slices.Clone(l.accounts), func(a *Account) bool {
		return !slices.ContainsFunc(a.line, func(b Budget) bool { return b.Name == budget })
	})
}

// held returns what the members of a budget hold, and one that has yet to say, if there is any.
func (l *Ledger) held(now time.Time, budget string) (held Amount, unseen *Account) {
	for _, member := range l.members(budget) {
		if held = held.Plus(member.held, 1); now.Before(member.unseenUntil) {
			unseen = member
		}
	}
	return held, unseen
}

// divide shares an outermost budget out afresh, and wakes the pools that this concerns.
func (l *Ledger) divide(root string, asking *Account) {
	members := l.members(root)
	claims := make([]Claim, len(members))
	for i, a := range members {
		claims[i] = a.claim
		claims[i].Budget = a.budget
	}
	for i, share := range Divide(l.budgets, claims) {
		a := members[i]
		if a != asking && (share != a.share || share.Runners > a.claim.Supply) {
			a.wake()
		}
		a.share = share
	}
}

func (a *Account) root() string {
	if len(a.line) == 0 {
		return ""
	}
	return a.line[0].Name
}

// Join moves the account to the named budget, or, for an empty name, out of all.
func (a *Account) Join(now time.Time, budget string) {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	old := a.root()
	if a.budget == budget {
		return
	}
	l.accounts = slices.DeleteFunc(l.accounts, func(other *Account) bool { return other == a })
	a.budget, a.unseenUntil, a.claim, a.held, a.share = budget, now.Add(unseenPatience), Claim{}, Amount{}, Share{}
	if a.line = lineage(l.budgets, budget); budget != "" {
		l.accounts = append(l.accounts, a)
	}
	l.divide(old, a)
}

// couldHold reports whether the account's budgets would have room for cost if they were empty.
func (a *Account) couldHold(cost Amount) bool {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return !slices.ContainsFunc(a.line, func(b Budget) bool { return !cost.Fits(b.Limit) })
}

// draw records what the pool holds and wants, and reserves up to so many starts.
func (a *Account) draw(now time.Time, claim Claim, held Amount, starts int) Grant {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(a.line) == 0 {
		return Grant{Starts: starts, Share: Share{Runners: math.MaxInt}}
	}
	claim.Served = a.claim.Served
	if claim != a.claim || held != a.held || !a.unseenUntil.IsZero() {
		a.claim, a.held, a.unseenUntil = claim, held, time.Time{}
		l.divide(a.root(), a)
	}
	g := Grant{Share: a.share}
	if starts == 0 {
		return g
	}
	g.Starts = max(0, min(starts, a.share.Runners-claim.Supply))
	for _, budget := range a.line {
		used, unseen := l.held(now, budget.Name)
		if unseen != nil {
			return Grant{Share: a.share, RetryAt: unseen.unseenUntil}
		}
		// A share may still be held by runners that are leaving.
		for g.Starts > 0 && !used.Plus(claim.Cost, g.Starts).Fits(budget.Limit) {
			g.Starts--
		}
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
	// Outer says that the limit is not that of the pool's own budget, but of one that it lies within.
	Outer bool
}

// Shortage says why the account gets no further runner.
func (a *Account) Shortage(now time.Time) Shortage {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, budget := range slices.Backward(a.line) {
		used, unseen := l.held(now, budget.Name)
		if unseen != nil {
			return Shortage{Unseen: unseen.pool}
		}
		part, full := used.Plus(a.claim.Cost, 1).Exceeds(budget.Limit)
		if !full {
			continue
		}
		shortage, members := Shortage{Limit: budget.Limit, Part: part, Outer: budget.Name != a.budget}, l.members(budget.Name)
		slices.SortStableFunc(members, func(x, y *Account) int { return cmp.Compare(y.held[part], x.held[part]) })
		for _, member := range members {
			if member.held[part] > 0 {
				shortage.Users = append(shortage.Users, member.pool)
			}
		}
		return shortage
	}
	return Shortage{}
}
