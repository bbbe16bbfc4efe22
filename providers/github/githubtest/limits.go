package githubtest

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
)

// The buckets of the primary limit.
const (
	coreBucket         = "core"
	registrationBucket = "actions_runner_registration"
)

// limits holds a limiter for each limit that is on.
type limits struct {
	primary   map[string]*fakeserver.Limiter
	secondary *fakeserver.Limiter
}

func newLimits(cfg RateLimit) limits {
	l := limits{primary: map[string]*fakeserver.Limiter{}}
	for bucket, limit := range map[string]int{coreBucket: cfg.PerHour, registrationBucket: cfg.RegistrationsPerHour} {
		if limit > 0 {
			l.primary[bucket] = fakeserver.NewLimiter(limit, time.Hour)
		}
	}
	if cfg.PointsPerMinute > 0 {
		l.secondary = fakeserver.NewLimiter(cfg.PointsPerMinute, time.Minute)
	}
	return l
}

// payer is whose budget a call spends.
func (c *call) payer() string {
	if c.credential.kind == installationToken {
		return "installation"
	}
	return "user"
}

func (s *Server) limited(operation string, next handler) handler {
	bucket := coreBucket
	if operation == OpGenerateJITConfig {
		bucket = registrationBucket
	}
	return func(c *call) reply {
		if wait := s.takePoints(c, operation); wait > 0 {
			s.tally.RateLimited++
			s.takeCalls(c, bucket, 0)
			c.answer.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
			return reply{status: s.cfg.RateLimit.Status, body: object{
				"message":           "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.",
				"documentation_url": "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits",
			}}
		}
		if !s.takeCalls(c, bucket, 1) {
			s.tally.RateLimited++
			return restError(s.cfg.RateLimit.Status, "API rate limit exceeded for "+c.payer()+" ID 1.")
		}
		answer := next(c)
		if answer.status == http.StatusNotModified {
			s.takeCalls(c, bucket, -1)
		}
		return answer
	}
}

// takePoints spends of the secondary limit, or returns how long to wait.
func (s *Server) takePoints(c *call, operation string) time.Duration {
	if s.limits.secondary == nil {
		return 0
	}
	points := 5
	if c.Method == http.MethodGet || c.Method == http.MethodHead {
		points = 1
	}
	if budget, ok := s.limits.secondary.Take(c.payer()+" "+operation, points); !ok {
		return time.Until(budget.Reset)
	}
	return 0
}

// takeCalls spends of a primary limit, and sets the headers that tell its state.
func (s *Server) takeCalls(c *call, bucket string, cost int) bool {
	limiter := s.limits.primary[bucket]
	if limiter == nil {
		return true
	}
	budget, ok := limiter.Take(c.payer(), cost)
	for name, value := range s.budgetFigures(budget) {
		c.answer.Set("X-RateLimit-"+name, strconv.FormatInt(value, 10))
	}
	c.answer.Set("X-RateLimit-Resource", bucket)
	return ok
}

func (s *Server) budgetFigures(b fakeserver.Budget) map[string]int64 {
	reset := b.Reset.Add(time.Duration(s.skew.Load()) + time.Second - 1) // Rounded up, so that waiting for it is enough.
	return map[string]int64{"limit": int64(b.Limit), "used": int64(b.Used), "remaining": int64(b.Remaining()), "reset": reset.Unix()}
}
