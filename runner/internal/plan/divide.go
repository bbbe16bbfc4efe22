package plan

import (
	"cmp"
	"slices"
)

// Divide shares out budgets. Runners that have or await a job stay. Then waiting jobs
// are served; then spares, from what is left. Within a budget, each budget below it
// counts as one pool of priority 0 and weight 1, however many pools it has.
func Divide(budgets []Budget, claims []Claim) []Share {
	d := newDivision(budgets, claims)
	for _, c := range d {
		for _, b := range c.path {
			b.used, b.lingering = b.used.Plus(c.Lingering, 1), b.lingering.Plus(c.Lingering, 1)
		}
		c.give(min(c.Supply, c.Needed))
	}
	// Nothing passes a job that does not fit, or large runners would starve.
	d.fill(func(c *claimant) int { return c.Needed }, true)
	d.fill(func(c *claimant) int { return min(c.Supply, c.Want) }, false)
	d.fill(func(c *claimant) int {
		if c.behindAJob() {
			return 0
		}
		return c.Want
	}, false)
	for _, c := range d {
		if c.starvedBy != nil {
			d.yieldTo(c)
		}
	}
	d.fill(func(c *claimant) int { return c.Supply }, false)

	shares := make([]Share, len(d))
	for i, c := range d {
		shares[i] = Share{Runners: c.runners, Yield: c.yields}
	}
	return shares
}

// rank is what a pool, or a budget within another, is judged by among its siblings.
type rank struct {
	priority, weight, runners int
	served                    uint64
}

// node is a budget while it is divided.
type node struct {
	rank
	limit, used, lingering Amount
	// starved says that a job does not fit it.
	starved bool
}

type claimant struct {
	Claim
	rank
	// path holds its budgets, the outermost first.
	path      []*node
	starvedBy *node
	yields    bool
}

type division []*claimant

// lineage returns the named budget and those that it lies within, the outermost first.
func lineage(budgets []Budget, name string) (line []Budget) {
	for range budgets {
		i := slices.IndexFunc(budgets, func(b Budget) bool { return b.Name == name })
		if i < 0 {
			break
		}
		line, name = slices.Insert(line, 0, budgets[i]), budgets[i].Parent
	}
	return line
}

func newDivision(budgets []Budget, claims []Claim) division {
	d, nodes := make(division, len(claims)), map[string]*node{}
	for i, claim := range claims {
		d[i] = &claimant{Claim: claim, rank: rank{priority: claim.Priority, weight: claim.Weight, served: claim.Served}}
		for _, budget := range lineage(budgets, claim.Budget) {
			b := nodes[budget.Name]
			if b == nil {
				b = &node{rank: rank{weight: 1}, limit: budget.Limit}
				nodes[budget.Name] = b
			}
			b.served, d[i].path = max(b.served, claim.Served), append(d[i].path, b)
		}
	}
	return d
}

// costOf returns what n runners more would take.
func (c *claimant) costOf(n int) Amount {
	had := max(0, min(n, c.Supply-c.runners))
	return Amount{}.Plus(cmp.Or(c.SupplyCost, c.Cost), had).Plus(c.Cost, n-had)
}

// give raises its share by n.
func (c *claimant) give(n int) {
	cost := c.costOf(n)
	c.runners += n
	for _, b := range c.path {
		b.runners, b.used = b.runners+n, b.used.Plus(cost, 1)
	}
}

// shortIn returns the innermost budget that one more runner does not fit, beside what taken gives, or nil.
func (c *claimant) shortIn(taken func(*node) Amount) *node {
	cost := c.costOf(1)
	for _, b := range slices.Backward(c.path) {
		if !taken(b).Plus(cost, 1).Fits(b.limit) {
			return b
		}
	}
	return nil
}

func used(b *node) Amount      { return b.used }
func lingering(b *node) Amount { return b.lingering }

func (c *claimant) behindAJob() bool {
	return slices.ContainsFunc(c.path, func(b *node) bool { return b.starved })
}

// fill raises each share toward its target, one runner at a time, the most deserving
// first. For jobs, a claim that does not fit closes the budget in which it is short.
func (d division) fill(target func(*claimant) int, jobs bool) {
	if d.fillAtOnce(target) {
		return
	}
	for {
		var next *claimant
		for _, c := range d {
			// A claim that cannot fit beside the lingering runners is passed over, so that it blocks no other.
			eligible := c.runners < target(c) && (!jobs && c.shortIn(used) == nil || jobs && !c.behindAJob() && c.shortIn(lingering) == nil)
			if eligible && (next == nil || compare(c, next) < 0) {
				next = c
			}
		}
		if next == nil {
			return
		}
		if next.starvedBy = cmp.Or(next.shortIn(used), next.starvedBy); jobs && next.starvedBy != nil {
			next.starvedBy.starved = true
		} else {
			next.give(1)
		}
	}
}

// fillAtOnce gives every claim its target if all fit, and reports whether it did.
func (d division) fillAtOnce(target func(*claimant) int) bool {
	wanted := map[*node]Amount{}
	for _, c := range d {
		cost := c.costOf(max(0, target(c)-c.runners))
		for _, b := range c.path {
			if wanted[b] = wanted[b].Plus(cost, 1); !b.used.Plus(wanted[b], 1).Fits(b.limit) {
				return false
			}
		}
	}
	for _, c := range d {
		c.give(max(0, target(c)-c.runners))
	}
	return true
}

// siblings returns the ranks of a and b in the innermost budget that holds both.
func siblings(a, b *claimant) (x, y rank) {
	depth := 0
	for depth < min(len(a.path), len(b.path)) && a.path[depth] == b.path[depth] {
		depth++
	}
	at := func(c *claimant) rank {
		if depth < len(c.path) {
			return c.path[depth].rank
		}
		return c.rank
	}
	return at(a), at(b)
}

// compare is negative if a deserves the next runner more than b.
func compare(a, b *claimant) int {
	x, y := siblings(a, b)
	return cmp.Or(cmp.Compare(y.priority, x.priority), cmp.Compare(x.runners*y.weight, y.runners*x.weight), cmp.Compare(x.served, y.served))
}

// yieldTo picks the pool, if any, whose reusable runners would keep starved waiting for ever.
func (d division) yieldTo(starved *claimant) {
	var hog *claimant
	for _, c := range d {
		s, other := siblings(starved, c)
		unfair := s.runners == 0 || (s.runners+1)*other.weight <= (other.runners-1)*s.weight
		outranked := other.priority < s.priority || other.priority == s.priority && unfair
		if c != starved && c.CanYield && outranked && slices.Contains(c.path, starved.starvedBy) && (hog == nil || compare(c, hog) > 0) {
			hog = c
		}
	}
	if hog != nil {
		hog.yields = true
	}
}
