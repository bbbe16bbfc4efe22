package runner

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/runner/internal/plan"
)

const (
	maxNameLength = 253
	// maxMetadata keeps metadata well inside what backends take as labels.
	maxMetadata = 8 << 10
	maxNesting  = 8
	maxWeight   = 1_000_000
)

// resolve checks pools and budgets together, and returns the pools' settings.
func (m *Manager) resolve(mistakes *fields.List, pools []Pool, budgets []Budget) []*settings {
	checkBudgets(mistakes, budgets)
	all := make([]*settings, len(pools))
	first := map[string]int{}
	for i, pool := range pools {
		path := fmt.Sprintf("Pools[%d]", i)
		if j, taken := first[pool.Name]; taken && pool.Name != "" {
			mistakes.Addf(path+".Name", "%q is also the name of pool %d: give each pool its own", pool.Name, j)
		} else {
			first[pool.Name] = i
		}
		var err error
		all[i], err = m.resolvePool(pool, budgets)
		mistakes.Nest(path, err)
	}
	return all
}

func (m *Manager) resolvePool(pool Pool, budgets []Budget) (*settings, error) {
	var mistakes fields.List
	checkName(&mistakes, "Name", pool.Name)
	checkLimits(&mistakes, pool)
	mistakes.Nest("Metadata", checkMetadata(pool.Metadata))
	for i, rule := range pool.Rules {
		if rule.Pattern == nil {
			mistakes.Addf(fmt.Sprintf("Rules[%d].Pattern", i), "is required: give the regular expression that a line must match")
		}
		if rule.Cause == "" {
			mistakes.Addf(fmt.Sprintf("Rules[%d].Cause", i), "is required: name the cause, such as \"disk_full\" or one of your own")
		}
	}
	if scaler, ok := pool.Scaler.(interface{ Validate() error }); ok {
		mistakes.Nest("Scaler", guard("validate", scaler.Validate))
	}

	var provider ProviderInfo
	if pool.Provider == nil {
		mistakes.Addf("Provider", "is required: give the service that hands out the pool's jobs")
	} else {
		mistakes.Nest("Provider", guard("describe", func() error { provider = pool.Provider.Describe(); return nil }))
		checkAbilities(&mistakes, pool, provider)
	}

	s := newSettings(m.name, m.callTimeout, pool, provider)
	checkRepeats(&mistakes, "Runner.", pool.Runner)
	if len(pool.Backends) == 0 {
		s.checkBackend(&mistakes, PoolBackend{Backend: pool.Backend}, budgets)
	} else if pool.Backend != nil {
		mistakes.Addf("Backends", "excludes a single backend: move that into the list")
	}
	for i, config := range pool.Backends {
		var own fields.List
		if checkName(&own, "Name", config.Name); config.Name != "" && s.backend(config.Name) != nil {
			own.Addf("Name", "%q is repeated: give each backend its own name", config.Name)
		}
		if config.Max < 0 {
			own.Addf("Max", "is %d: make it positive, or leave it out for no limit but the pool's", config.Max)
		}
		checkRepeats(&own, "Runner.", config.Runner)
		s.checkBackend(&own, config, budgets)
		mistakes.Nest(fmt.Sprintf("Backends[%d]", i), own.Err())
	}
	if s.Budget != "" && !slices.ContainsFunc(budgets, func(b Budget) bool { return b.Name == s.Budget }) {
		mistakes.Addf("Budget", "no budget is named %q: add it to the budgets", s.Budget)
	}
	if pool.LastGood != nil {
		earlier := *pool.LastGood
		earlier.Name, earlier.Budget, earlier.LastGood = pool.Name, "", nil
		good, err := m.resolvePool(earlier, nil)
		if mistakes.Nest("LastGood", err); err == nil {
			s.rollBackTo(good)
		}
	}
	return s, mistakes.Err()
}

// checkBackend adds a backend to s, and checks the template that runners get there.
func (s *settings) checkBackend(mistakes *fields.List, config PoolBackend, budgets []Budget) {
	var info BackendInfo
	if config.Backend == nil {
		mistakes.Addf("Backend", "is required: give the place where the pool's runners run")
	} else {
		mistakes.Nest("Backend", guard("describe", func() error { info = config.Backend.Describe(); return nil }))
	}
	b := s.addBackend(config, info)
	mistakes.Nest("Runner", b.template.validate())
	if validator := info.Validator; validator != nil && s.Provider != nil {
		mistakes.Nest("Runner", guard("validate", func() error { return validator.ValidateTemplate(b.template) }))
	}
	checkFit(mistakes, s, b.cost(), budgets)
}

func checkName(mistakes *fields.List, field, name string) {
	switch {
	case strings.TrimSpace(name) == "":
		mistakes.Addf(field, "is required: give a short name, such as \"linux\"")
	case len(name) > maxNameLength:
		mistakes.Addf(field, "has %d bytes: shorten it to at most %d", len(name), maxNameLength)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		mistakes.Addf(field, "%q holds a character that cannot be printed: remove it", name)
	}
}

func checkLimits(mistakes *fields.List, pool Pool) {
	if pool.Max < 1 {
		mistakes.Addf("Max", "is %d: give the most runners that may live at once, at least 1", pool.Max)
	}
	if pool.Min < 0 {
		mistakes.Addf("Min", "is %d: make it 0 or more", pool.Min)
	} else if pool.Max > 0 && pool.Min > pool.Max {
		mistakes.Addf("Min", "is %d, above the maximum of %d: lower it, or raise the maximum", pool.Min, pool.Max)
	}
	if pool.Weight < 0 || pool.Weight > maxWeight {
		mistakes.Addf("Weight", "is %d: make it between 1 and %d, or leave it out", pool.Weight, maxWeight)
	}
	checkDuration(mistakes, "StartTimeout", pool.StartTimeout)
	checkDuration(mistakes, "FallbackAfter", pool.FallbackAfter)
	checkDuration(mistakes, "JobTimeout", pool.JobTimeout)
	checkDuration(mistakes, "MaxAge", pool.MaxAge)
	checkDuration(mistakes, "StopGrace", pool.StopGrace)
	checkDuration(mistakes, "KeepFailed", pool.KeepFailed)
}

func checkDuration(mistakes *fields.List, field string, d time.Duration) {
	if d < 0 {
		mistakes.Addf(field, "is %v: make it positive, or leave it out for the default", d)
	} else if d > 0 && d < time.Millisecond {
		mistakes.Addf(field, "is %v, which looks like a bare number: give it a unit, such as 30 * time.Second", d)
	}
}

func checkAbilities(mistakes *fields.List, pool Pool, provider ProviderInfo) {
	if pool.Reusable && !provider.Reusable {
		mistakes.Addf("Reusable", "is set, but provider %q cannot drain a runner: leave it out", provider.Kind)
	}
	if pool.Min > 0 && provider.BoundOnly {
		mistakes.Addf("Min", "is %d, but provider %q starts a runner only for a job: make it 0", pool.Min, provider.Kind)
	}
}

func checkMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		if key == "" || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return &FieldError{Problem: fmt.Sprintf("has the entry %q: give each a key, and use UTF-8 text", key)}
		}
		size += len(key) + len(value)
	}
	if size > maxMetadata {
		return &FieldError{Problem: fmt.Sprintf("has %d bytes: cut it to at most %d", size, maxMetadata)}
	}
	return nil
}

func checkBudgets(mistakes *fields.List, budgets []Budget) {
	for i, budget := range budgets {
		path := fmt.Sprintf("Budgets[%d]", i)
		checkName(mistakes, path+".Name", budget.Name)
		if slices.ContainsFunc(budgets[:i], func(b Budget) bool { return b.Name == budget.Name }) {
			mistakes.Addf(path+".Name", "%q is repeated: give each budget its own name", budget.Name)
		}
		if budget.Runners < 0 {
			mistakes.Addf(path+".Runners", "is %d: make it positive, or leave it out for no limit", budget.Runners)
		}
		checkResources(mistakes, path+".", budget.CPU, budget.Memory)
		switch line := lineage(budgets, budget.Name); {
		case len(line) > maxNesting:
			mistakes.Addf(path+".Parent", "leads in a circle, or more than %d deep: end the chain at a budget with no parent", maxNesting)
		case len(line) == 1 && budget.Parent != "":
			mistakes.Addf(path+".Parent", "no budget is named %q: add it to the budgets", budget.Parent)
		}
		// Within another, one with no limit still makes its pools share one part.
		if budget == (Budget{Name: budget.Name}) {
			mistakes.Addf(path, "limits nothing: set its runners, CPU or memory")
		}
	}
}

func checkResources(mistakes *fields.List, prefix string, cpu float64, memory int64) {
	if math.IsNaN(cpu) || cpu < 0 || cpu > 1e6 || cpu > 0 && cpu < 0.001 {
		mistakes.Addf(prefix+"CPU", "is %v: give a number of cores, such as 0.5 or 2", cpu)
	}
	if memory < 0 || memory > 1<<52 || memory > 0 && memory < 1<<20 {
		mistakes.Addf(prefix+"Memory", "is %d bytes: give at least 1 MiB; 4 GiB is 4 << 30", memory)
	}
}

// lineage returns the named budget and those that it lies within, or just more than [maxNesting] of them.
func lineage(budgets []Budget, name string) (line []Budget) {
	for len(line) <= maxNesting && name != "" {
		i := slices.IndexFunc(budgets, func(b Budget) bool { return b.Name == name })
		if i < 0 {
			break
		}
		line, name = append(line, budgets[i]), budgets[i].Parent
	}
	return line
}

// checkFit checks that each of the pool's budgets can count and hold one of its runners.
func checkFit(mistakes *fields.List, s *settings, cost plan.Amount, budgets []Budget) {
	for part, field := range []string{plan.MilliCPU: "Runner.CPU", plan.Memory: "Runner.Memory"} {
		line := lineage(budgets, s.Budget)
		i := slices.IndexFunc(line, func(b Budget) bool { return b.amount()[part] > 0 && (cost[part] == 0 || cost[part] > b.amount()[part]) })
		switch {
		case field == "" || i < 0:
		case cost[part] == 0:
			mistakes.Addf(field, "is required, since budget %q limits it: say what one runner takes", line[i].Name)
		default:
			mistakes.Addf(field, "is more than all of budget %q, %s: lower it, or raise the budget", line[i].Name, describeAmount(line[i].amount(), part))
		}
	}
}
