package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/scaling"
)

// Setup is what a [File] describes.
type Setup struct {
	File *File
	// Manager has the file's pools, in order.
	Manager runner.Config
	// Token guards the API. It is nil if the file names none.
	Token *registration.Cache
	// Webhooks are by path.
	Webhooks map[string]Route
	// Dispatcher takes the jobs of the direct pools. It is the same in every reload, since a dropped pool may still have some.
	Dispatcher *direct.Dispatcher
	// Authorities issue the certificates of leased runners, by pool.
	Authorities map[string]*Authority

	// Forecasts are the scalers of the pools that have one, by pool.
	Forecasts map[string]*PrimedForecast
	// Recorder is the same in every reload.
	Recorder *Recorder

	// made holds the clients, providers and backends, by their settings.
	made map[string]any
}

// Route is the receiver of one webhook.
type Route struct {
	http.Handler
	// Pool is the first that names the route.
	Pool   string
	Secret registration.Source
}

// Build reads the CA files and the runners' secrets, and makes the pools. It opens no
// connection. What previous has with the same settings is used again, with its
// caches, rate budget and connections. previous and logger may be nil.
func (f *File) Build(previous *Setup, logger *slog.Logger) (*Setup, error) {
	b := newBuilder(&report{file: f}, previous, logger)
	setup := b.setup()
	if previous != nil {
		b.refuseRestart(previous.File)
	}
	if err := b.err(); err != nil {
		return nil, err
	}
	return setup, nil
}

// Explain turns the mistakes that a Manager found in s into [Mistakes].
func (s *Setup) Explain(err error) error {
	b := newBuilder(&report{file: s.File}, nil, nil)
	b.result = s
	b.explainManager(err)
	return cmp.Or(b.err(), err)
}

type builder struct {
	*report
	logger   *slog.Logger
	previous map[string]any
	result   *Setup
	// offline puts stand-ins in the place of all that is outside the file.
	offline bool
	// restoring does the same for what only a new runner would need.
	restoring bool
	// claims holds the first key to take each thing of which there is only one.
	claims   map[string]claim
	warnings Mistakes
}

type claim struct{ key, settings string }

func newBuilder(r *report, previous *Setup, logger *slog.Logger) *builder {
	b := &builder{report: r, logger: logger, claims: map[string]claim{}, result: &Setup{
		File: r.file, Webhooks: map[string]Route{}, Authorities: map[string]*Authority{}, Forecasts: map[string]*PrimedForecast{}, made: map[string]any{},
	}}
	if previous != nil {
		b.previous = previous.made
	}
	b.result.Recorder, b.result.Dispatcher = recorderOf(previous), dispatcherOf(previous)
	return b
}

// keep returns the T that was made with these settings, or else a new one.
func keep[T any](b *builder, create func() (T, error), settings ...any) (T, error) {
	id := reflect.TypeFor[T]().String() + identify(settings...)
	value, ok := cmp.Or(b.result.made[id], b.previous[id]).(T)
	if !ok {
		var err error
		if value, err = create(); err != nil {
			return value, err
		}
	}
	b.result.made[id] = value
	return value, nil
}

// identify returns a text that is equal for equal settings. It may hold secrets.
func identify(settings ...any) string {
	text, _ := json.Marshal(settings) // The decoder lets no NaN in, and nothing else fails.
	return string(text)
}

// claim gives thing to the first key that asks, and returns that first claim.
func (b *builder) claim(key, settings string, thing ...any) claim {
	id := identify(thing...)
	if _, taken := b.claims[id]; !taken {
		b.claims[id] = claim{key, settings}
	}
	return b.claims[id]
}

func (b *builder) setup() *Setup {
	f := b.file
	b.checkName("name", f.Name)
	b.daemon()
	b.history()
	config := runner.Config{
		Name: f.Name, Elector: b.elector(f.Elector), Logger: b.logger,
		LookInterval: time.Duration(f.LookInterval), CallTimeout: time.Duration(f.CallTimeout),
	}
	for _, budget := range f.Budgets {
		config.Budgets = append(config.Budgets, runner.Budget{
			Name: budget.Name, Parent: budget.Parent, Runners: budget.Runners, CPU: float64(budget.CPU), Memory: int64(budget.Memory),
		})
	}
	if f.Pools == nil {
		// A file cut short must not drain every pool at a reload.
		b.addf("pools", "is empty: give a pool, or write [] for none")
	}
	for i, pool := range f.Pools {
		config.Pools = append(config.Pools, b.pool(item("pools", i), pool))
	}
	b.result.Manager = config
	return b.result
}

// checkName refuses a difference that no one sees, and that would disown the runners.
func (b *builder) checkName(key, name string) {
	if trimmed := strings.TrimSpace(name); trimmed != name && trimmed != "" {
		b.refusef(key, "begins or ends with a space: remove it")
	}
}

func (b *builder) pool(key string, p Pool) runner.Pool {
	b.checkName(key+".name", p.Name)
	pool := runner.Pool{
		Name: p.Name, Provider: b.provider(key+".provider", p), FallbackAfter: time.Duration(p.FallbackAfter), Rollback: p.Rollback,
		Runner: b.template(key+".runner", p), Min: p.Min, Max: p.Max, Scaler: b.scaler(key, p), Reusable: p.Reusable, Paused: p.Paused,
		StartTimeout: time.Duration(p.StartTimeout), IdleTimeout: time.Duration(noneIfZero(p.IdleTimeout)),
		JobTimeout: time.Duration(p.JobTimeout), MaxAge: time.Duration(p.MaxAge),
		StopGrace: time.Duration(p.StopGrace), KeepFailed: time.Duration(p.KeepFailed),
		Budget: p.Budget, Priority: p.Priority, Weight: p.Weight, Metadata: p.Metadata,
	}
	pool.Finish = b.result.Recorder.finish
	b.checkPrices(key, p)
	if pool.Provider == nil {
		b.spoil(key + ".provider")
		b.spoil(key + ".reusable")
	}
	pool.Backend, pool.Backends = b.backends(key, p)
	for i, rule := range p.Rules {
		pattern, err := regexp.Compile(rule.Pattern)
		if err != nil {
			b.refusef(item(key+".rules", i)+".pattern", "%v", err)
		}
		pool.Rules = append(pool.Rules, runner.Rule{Pattern: pattern, Cause: runner.Cause(rule.Cause), Message: rule.Message, Hint: rule.Hint})
	}
	return pool
}

// noneIfZero translates the file's 0 to the library's negative number, since the
// library's zero means the default.
func noneIfZero[T ~int64](value *T) T {
	if value == nil {
		return 0
	}
	return cmp.Or(*value, -1)
}

func (b *builder) scaler(key string, p Pool) scaling.Scaler {
	scaler := scaling.Demand()
	if p.Utilization != nil {
		scaler = scaling.Utilization(*p.Utilization)
	}
	if p.Forecast != nil {
		if scaler = b.forecast(p); p.Utilization != nil {
			b.addf(key+".forecast", "excludes utilization: keep one")
		}
	}
	if p.Spare != 0 {
		scaler = scaling.AddSpare(scaler, p.Spare)
	}
	if p.ScaleDownDelay != 0 {
		scaler = scaling.DelayDown(scaler, time.Duration(p.ScaleDownDelay))
	}
	if p.Schedule == nil {
		return scaler
	}
	zone, err := time.LoadLocation(p.Schedule.Zone)
	if err != nil || p.Schedule.Zone == "" {
		b.refusef(key+".schedule.zone", "is %q: give an IANA time zone, such as Europe/London or UTC", clip(p.Schedule.Zone))
	}
	windows := make([]scaling.Window, len(p.Schedule.Windows))
	for i, w := range p.Schedule.Windows {
		windows[i] = scaling.Window{Name: w.Name, Dates: w.Dates, From: w.From, To: w.To, Spare: w.Spare, Min: w.Min, Max: w.Max}
		for _, days := range w.Days {
			windows[i].Days = append(windows[i].Days, days.list()...)
		}
	}
	return scaling.Schedule(scaler, zone, windows...)
}

func (b *builder) explainManager(err error) {
	names := renames{}
	for i, pool := range b.result.Manager.Pools {
		field := item("Pools", i)
		for from, to := range (renames{
			"Scaler": "", "Scaler.Warm": ".forecast.warm", "Scaler.DelayDown": ".scaleDownDelay", "Scaler.Zone": ".schedule.zone",
			"Scaler.Windows": ".schedule.windows", "Runner.Network.CACerts": ".runner.network.caFile",
		}) {
			names[field+"."+from] = field + to
		}
		if pool.Provider != nil {
			renameLayered(names, field+".Runner", b.file.Pools[i].Runner, pool.Provider.Describe().Runner.Merge(pool.Runner))
		}
	}
	b.explain("", err, names)
}

// one reports whether exactly one field of the section is set.
func (b *builder) one(key string, section any) bool {
	var all, set []string
	value := reflect.ValueOf(section)
	for _, k := range keysOf(value.Type()) {
		if all = append(all, k.name); !value.FieldByIndex(k.index).IsZero() {
			set = append(set, k.name)
		}
	}
	if len(set) == 0 {
		b.refusef(key, "is empty: give one of %s", strings.Join(all, ", "))
	} else if len(set) > 1 {
		b.refusef(key, "has %s: keep one", strings.Join(set, " and "))
	}
	return len(set) == 1
}

// address tells apart the clients that [keep] returns.
func address(client any) string { return fmt.Sprintf("%p", client) }
