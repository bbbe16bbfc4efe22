package terraform

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/runnerkit/runnerkit/internal/shared"
	"github.com/runnerkit/runnerkit/providers/internal/agentpool"
	"github.com/runnerkit/runnerkit/providers/internal/jsonapi"
)

// runFeed reads the runs of all of a client's pools with one request, so that ten
// pools hear of a run as soon as one would.
type runFeed struct {
	client *Client
	// limiter is the run list's budget.
	limiter *rate.Limiter
	all     shared.Value[queues]

	mu      sync.Mutex
	members map[*service]member
	// apartUntil is set when a list did not say which pool a run is for. Until then
	// each pool reads its own.
	apartUntil time.Time
	// narrowUntil is set when all open runs filled more than a page. Until then only
	// those that count are listed, which hides any status that is not known.
	narrowUntil time.Time
	// noFilter says that the service refused the statuses of a narrow list.
	noFilter bool
}

// member is a pool that has asked for its runs of late.
type member struct {
	pool    agentPool
	askedAt time.Time
}

// queues holds the count of each pool that a read covered, by ID.
type queues map[string]agentpool.Queue

var errUnattributed = errors.New("a run does not name its agent pool")

func newRunFeed(client *Client) *runFeed {
	f := &runFeed{
		client: client, limiter: rate.NewLimiter(rate.Every(client.config.PollInterval), 1),
		members: map[*service]member{},
	}
	f.all.Pace = f.paceTogether
	return f
}

func (f *runFeed) pace(ctx context.Context) error { return jsonapi.Wait(ctx, f.limiter) }

// paceTogether sends away the callers that were already in line when a read failed to name pools.
func (f *runFeed) paceTogether(ctx context.Context) error {
	if f.apart() {
		return errUnattributed
	}
	return f.pace(ctx)
}

func (f *runFeed) apart() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Now().Before(f.apartUntil)
}

// queue returns the count of the runs of pool, which is s's.
func (f *runFeed) queue(ctx context.Context, s *service, pool agentPool, maxAge time.Duration) (agentpool.Queue, error) {
	f.mu.Lock()
	f.members[s] = member{pool: pool, askedAt: time.Now()}
	f.mu.Unlock()
	for {
		source, pools := &f.all, f.memberPools
		if f.apart() {
			source, pools = &s.ownRuns, func() []agentPool { return []agentPool{pool} }
		}
		counts, at, err := source.Get(ctx, maxAge, func(ctx context.Context) (queues, error) { return f.read(ctx, pools()) })
		if queue, covered := counts[pool.id]; covered {
			queue.At = at
			return queue, nil
		}
		if err != nil && !errors.Is(err, errUnattributed) {
			return agentpool.Queue{}, err
		}
		// The read began before this pool joined, or must be made pool by pool.
		if maxAge == 0 && err == nil {
			return agentpool.Queue{}, errors.New("the agent pool was replaced while its runs were read")
		}
		maxAge = 0
	}
}

// memberPools returns the pools to read, and forgets those that have stopped asking.
func (f *runFeed) memberPools() []agentPool {
	f.mu.Lock()
	defer f.mu.Unlock()
	life := agentpool.PollTimeout + 2*f.client.config.IdlePollInterval
	maps.DeleteFunc(f.members, func(_ *service, m member) bool { return time.Since(m.askedAt) > life })
	var pools []agentPool
	for _, m := range f.members {
		if !slices.Contains(pools, m.pool) {
			pools = append(pools, m.pool)
		}
	}
	return pools
}

// wake makes every pool poll now.
func (f *runFeed) wake() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.members {
		s.wake()
	}
}
