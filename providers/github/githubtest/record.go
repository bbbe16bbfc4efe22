package githubtest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
)

// Record is what a [Server] has seen, and what it holds now.
type Record struct {
	// Queued and Running count the jobs that are so now.
	Queued, Running int
	// Done counts the jobs that ran to their end, whether they passed or failed.
	Done int
	// Cancelled counts the jobs that [Server.Cancel] ended.
	Cancelled int
	// Killed counts the jobs whose runner was signalled or died while it had them.
	Killed int
	// Runners are the registrations that exist, oldest first.
	Runners []Runner
	// ScaleSets are those that exist, oldest first.
	ScaleSets []ScaleSet
	// Calls counts calls by operation, refused and spoiled ones included.
	Calls map[string]int
	// NotModified counts the answers of 304, and RateLimited the calls that a limit refused.
	NotModified, RateLimited int
	// Mistakes describes the first hundred calls that no correct client makes, such
	// as one to an unknown endpoint or with a malformed body.
	Mistakes []string
}

// Runner is a runner's registration.
type Runner struct {
	ID   int64
	Name string
	// Scope is such as "repos/acme/app", "orgs/acme" or "enterprises/acme-corp".
	Scope  string
	Group  string
	Labels []string
	// ScaleSet is the ID of the runner's scale set, or 0.
	ScaleSet     int64
	Online, Busy bool
}

// ScaleSet is a runner scale set.
type ScaleSet struct {
	ID   int64
	Name string
	// Scope is as in [Runner].
	Scope  string
	Group  string
	Labels []string
	// Listener is the owner of the open message session, or empty if there is none.
	Listener string
	// Capacity is what the latest poll stated, or -1 if none has.
	Capacity int
	// Assigned counts the set's jobs, waiting and running.
	Assigned int
}

// Record returns a copy of the server's record.
func (s *Server) Record() Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record()
}

// Wait returns once done reports true, or with an error if ctx ends or the server
// is closed first. It asks after each change; done must not call the server.
func (s *Server) Wait(ctx context.Context, done func(Record) bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.await(ctx, &s.changed, func() bool { return done(s.record()) }) {
		return nil
	}
	return cmp.Or(ctx.Err(), errors.New("githubtest: the server is closed"))
}

func (s *Server) record() Record {
	record := s.tally
	record.Queued = len(s.queued)
	record.Calls = s.injector.Calls()
	record.Mistakes = slices.Clone(record.Mistakes)
	for _, id := range slices.Sorted(maps.Keys(s.runners)) {
		r := s.runners[id]
		if !r.hasRecord() {
			continue
		}
		record.Runners = append(record.Runners, Runner{
			ID: r.id, Name: r.name, Scope: r.scope.path, Group: s.groupName(r.group), Labels: slices.Clone(r.labels),
			ScaleSet: r.setID(), Online: r.online, Busy: r.job != nil,
		})
	}
	for _, set := range s.sets {
		entry := ScaleSet{
			ID: set.id, Name: set.name, Scope: set.scope.path, Group: s.groupName(set.group),
			Labels: slices.Clone(set.labels), Capacity: set.capacity, Assigned: set.assigned,
		}
		if session := s.liveSession(set); session != nil {
			entry.Listener = session.owner
		}
		record.ScaleSets = append(record.ScaleSets, entry)
	}
	return record
}
