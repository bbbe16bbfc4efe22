package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

// unseenPatience is how long a budget waits to learn what one of its pools holds.
// After that a backend that is down must not stop the other pools.
const unseenPatience = time.Minute

// ledger keeps the pools within their budgets.
type ledger struct {
	mu       sync.Mutex
	limits   map[string]plan.Amount
	accounts []*account
	served   uint64
}

// account is one pool's entry in the ledger.
type account struct {
	pool, budget string
	wake         func()
	// unseenUntil is set while it is unknown what the pool holds.
	unseenUntil time.Time
	claim       plan.Claim
	held        plan.Amount
	share       plan.Share
}

// grant is the ledger's answer to a claim.
type grant struct {
	plan.Share
	starts int
	// retryAt is set if starts wait for another pool's first look.
	retryAt time.Time
}

func (b Budget) amount() plan.Amount { return amountOf(b.Runners, b.CPU, b.Memory) }

func (s *settings) cost() plan.Amount { return amountOf(1, s.template.CPU, s.template.Memory) }

func (l *ledger) setBudgets(budgets []Budget) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limits = make(map[string]plan.Amount, len(budgets))
	for _, budget := range budgets {
		l.limits[budget.Name] = budget.amount()
		l.divide(budget.Name, nil)
	}
}

// join moves a to the named budget, or, for an empty name, out of the ledger.
func (l *ledger) join(a *account, budget string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := a.budget
	if old == budget {
		return
	}
	l.accounts = slices.DeleteFunc(l.accounts, func(other *account) bool { return other == a })
	*a = account{pool: a.pool, wake: a.wake, budget: budget, unseenUntil: time.Now().Add(unseenPatience)}
	if budget != "" {
		l.accounts = append(l.accounts, a)
	}
	l.divide(old, a)
}

func (l *ledger) members(budget string) []*account {
	var members []*account
	for _, a := range l.accounts {
		if a.budget == budget {
			members = append(members, a)
		}
	}
	return members
}

// divide shares a budget out afresh, and wakes the pools that this concerns.
func (l *ledger) divide(budget string, asking *account) {
	members := l.members(budget)
	claims := make([]plan.Claim, len(members))
	for i, a := range members {
		claims[i] = a.claim
	}
	for i, share := range plan.Divide(l.limits[budget], claims) {
		a := members[i]
		if a != asking && (share != a.share || share.Runners > a.claim.Supply) {
			a.wake()
		}
		a.share = share
	}
}

// draw records what a pool holds and wants, and reserves up to so many starts.
func (l *ledger) draw(now time.Time, a *account, claim plan.Claim, held plan.Amount, starts int) grant {
	l.mu.Lock()
	defer l.mu.Unlock()
	claim.Served = a.claim.Served
	if claim != a.claim || held != a.held || !a.unseenUntil.IsZero() {
		a.claim, a.held, a.unseenUntil = claim, held, time.Time{}
		l.divide(a.budget, a)
	}
	g := grant{Share: a.share}
	if starts == 0 {
		return g
	}
	var used plan.Amount
	for _, member := range l.members(a.budget) {
		if now.Before(member.unseenUntil) {
			g.retryAt = member.unseenUntil
			return g
		}
		used = used.Plus(member.held, 1)
	}
	// A share may still be held by runners that are leaving.
	for g.starts < min(starts, a.share.Runners-claim.Supply) && used.Plus(claim.Cost, g.starts+1).Fits(l.limits[a.budget]) {
		g.starts++
	}
	if g.starts > 0 {
		l.served++
		a.held, a.claim.Supply, a.claim.Served = held.Plus(claim.Cost, g.starts), claim.Supply+g.starts, l.served
	}
	return g
}

// explain says why a's budget grants it no more.
func (l *ledger) explain(now time.Time, a *account) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit, members := l.limits[a.budget], l.members(a.budget)
	used := a.claim.Cost
	for _, member := range members {
		if now.Before(member.unseenUntil) {
			return "the shared budget waits to learn what pool " + member.pool + " holds"
		}
		used = used.Plus(member.held, 1)
	}
	part, full := used.Exceeds(limit)
	if !full {
		return "what is left of the shared budget is kept for another pool's waiting jobs"
	}
	slices.SortStableFunc(members, func(x, y *account) int { return cmp.Compare(y.held[part], x.held[part]) })
	var users []string
	for _, member := range members {
		if member.held[part] > 0 && len(users) < 5 {
			users = append(users, member.pool)
		}
	}
	return fmt.Sprintf("the shared budget of %s is used by %s %s",
		describeAmount(limit, part), plural(len(users), "pool", "pools"), strings.Join(users, ", "))
}

func describeAmount(amount plan.Amount, part int) string {
	switch n := amount[part]; {
	case part == plan.Runners:
		return count(int(n), "runner", "runners")
	case part == plan.MilliCPU && n == 1000:
		return "1 CPU"
	case part == plan.MilliCPU:
		return strconv.FormatFloat(float64(n)/1000, 'f', -1, 64) + " CPUs"
	case n < 1<<30:
		return fmt.Sprintf("%.4g MiB of memory", float64(n)/(1<<20))
	default:
		return fmt.Sprintf("%.6g GiB of memory", float64(n)/(1<<30))
	}
}
