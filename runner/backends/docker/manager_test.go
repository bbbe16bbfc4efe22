package docker_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/docker"
)

// service is a Provider with one job that waits for ever. Only its first runner
// is let in, and is online once the test says so.
type service struct {
	mu        sync.Mutex
	names     []string
	presences map[string]runner.Presence
	news      chan runner.ProviderNews
}

func (s *service) Describe() runner.ProviderInfo {
	return runner.ProviderInfo{Kind: "test", Watcher: s}
}

func (s *service) Demand(context.Context, runner.Owner) (runner.Demand, error) {
	return runner.Demand{Waiting: 1}, nil
}

func (s *service) List(context.Context, runner.Owner) (all []runner.Registration, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, presence := range s.presences {
		all = append(all, runner.Registration{Name: name, Presence: presence})
	}
	return all, nil
}

func (s *service) Lookup(_ context.Context, r runner.Runner) (runner.Registration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if presence, ok := s.presences[r.Name]; ok {
		return runner.Registration{Name: r.Name, Presence: presence}, nil
	}
	return runner.Registration{}, runner.ErrNotFound
}

func (s *service) Register(_ context.Context, req runner.RegisterRequest) (runner.Enrollment, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names = append(s.names, req.Name); len(s.names) > 1 {
		return runner.Enrollment{}, runner.ErrTemporary
	}
	s.presences[req.Name] = runner.PresencePending
	return runner.Enrollment{}, nil
}

func (s *service) Retire(_ context.Context, r runner.Runner) (runner.Retirement, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.presences, r.Name)
	return runner.RetireRemoved, nil
}

func (s *service) Watch(ctx context.Context, _ runner.WatchRequest, report func(runner.ProviderNews)) error {
	for {
		select {
		case news := <-s.news:
			report(news)
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *service) asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.names)
}

// managed is a pool of one runner. Its start deadline and its periodic look are
// out of a test's reach, so whatever it reports was reported at once.
type managed struct {
	*bench
	manager *runner.Manager
	backend *docker.Backend
	service *service
	// stop leaves the runners as they are.
	stop func()
}

func (b *bench) manage(config docker.Config, template runner.Template) *managed {
	b.Helper()
	backend := newBackend(b, config)
	m := &managed{bench: b, backend: backend, service: &service{
		presences: map[string]runner.Presence{}, news: make(chan runner.ProviderNews, 8),
	}}
	template.Volumes = append(template.Volumes, runner.Volume{Name: "work", Path: "/work"})
	b.Cleanup(func() {
		for _, name := range m.service.asked() {
			assert.NoError(b, backend.Remove(b.ctx(), runner.Ref{Owner: b.owner, Name: name}))
		}
	})
	m.run(template)
	return m
}

func (m *managed) run(template runner.Template) {
	m.Helper()
	manager, err := runner.NewManager(runner.Config{Name: m.owner.Manager, LookInterval: time.Hour, Pools: []runner.Pool{{
		Name: m.owner.Pool, Provider: m.service, Backend: m.backend, Runner: template, Max: 1, StartTimeout: time.Hour,
	}}})
	require.NoError(m, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(m, manager.Run(ctx)) })
	m.manager, m.stop = manager, func() { cancel(); running.Wait() }
	m.Cleanup(m.stop)
}

func (m *managed) status() runner.PoolStatus { return m.manager.Status().Pool(m.owner.Pool) }

// busy waits for the first runner to run, and gives it a job.
func (m *managed) busy() runner.Ref {
	m.Helper()
	m.await("a registration", func() bool { return len(m.service.asked()) > 0 })
	ref := runner.Ref{Owner: m.owner, Name: m.service.asked()[0]}
	m.until(m.backend, ref, func(i runner.Instance) bool { return i.Phase == runner.PhaseRunning })
	m.list(ref.Name, runner.PresenceBusy)
	m.await("the runner to be busy", func() bool { return m.status().Count(runner.StateBusy) == 1 })
	return ref
}

// list has the service show a runner so, unless it was retired.
func (m *managed) list(name string, presence runner.Presence) {
	m.service.mu.Lock()
	if _, listed := m.service.presences[name]; listed {
		m.service.presences[name] = presence
	}
	m.service.mu.Unlock()
	m.service.news <- runner.ProviderNews{Registrations: []runner.Registration{{Name: name, Presence: presence}}}
}

// failure waits for that of the first runner, or of its job.
func (m *managed) failure() (failure runner.Failure) {
	m.Helper()
	m.await("a failure", func() bool {
		failures := m.status().Failures
		i := slices.IndexFunc(failures, func(f runner.Failure) bool { return f.Runner == m.service.asked()[0] })
		if i >= 0 {
			failure = failures[i]
		}
		return i >= 0
	})
	return failure
}

// recovers waits until the pool's one slot is used again, and nothing of the first runner is left.
func (m *managed) recovers() {
	m.Helper()
	m.await("the slot to come back", func() bool { return len(m.service.asked()) > 1 })
	m.await("nothing to be left", func() bool {
		registrations, _ := m.service.List(m.ctx(), m.owner)
		return len(registrations)+len(m.objects("runnerkit.owner="+m.owner.ID())) == 0
	})
}

func TestManagerNamesEachFailureAtOnceAndGetsItsSlotBack(t *testing.T) {
	t.Parallel()
	for _, f := range faults() {
		t.Run(f.name, func(t *testing.T) {
			b := newBench(t)
			m := b.manage(f.config, b.provoke(f))
			failure := m.failure()
			assert.Equal(t, f.cause, failure.Cause, evidence(&failure.Diagnosis))
			assert.Contains(t, evidence(&failure.Diagnosis), f.words)
			assert.NotEmpty(t, failure.Hint)
			m.recovers()
		})
	}
}

func TestContainerDeletedFromOutsideHasVanished(t *testing.T) {
	b := newBench(t)
	m := b.manage(docker.Config{}, runner.Template{Image: b.image(testbed.Image{}), Command: []string{"sleep", "900"}})
	_, err := b.api.ContainerRemove(b.ctx(), m.busy().Name, client.ContainerRemoveOptions{Force: true})
	require.NoError(t, err)
	assert.Equal(t, runner.CauseVanished, m.failure().Cause)
	m.list(m.failure().Runner, runner.PresenceOffline) // Until then, a runner whose exit was not seen may live.
	m.recovers()
}

func TestManagerRidesOutAnAbsentEngineAndLearnsWhatItMissed(t *testing.T) {
	b := newBench(t)
	proxy, config := b.proxy()
	m := b.manage(config, runner.Template{Image: b.image(testbed.Image{}), Command: []string{"sleep", "900"}})
	ref := m.busy()
	proxy.Cut()
	b.await("the pool to say why", func() bool {
		problem := m.status().Problem
		return problem != nil && problem.Cause == runner.CauseUnreachable
	})
	assert.Equal(t, 1, m.status().Count(runner.StateBusy), "not knowing is not absence")

	_, err := b.api.ContainerKill(b.ctx(), ref.Name, client.ContainerKillOptions{})
	require.NoError(t, err)
	proxy.Restore()
	assert.Equal(t, new(137), m.failure().ExitCode)
	m.recovers()
}

func TestNextManagerAdoptsABusyRunner(t *testing.T) {
	b := newBench(t)
	template := runner.Template{Image: b.image(testbed.Image{}), Command: []string{"sleep", "900"}}
	m := b.manage(docker.Config{}, template)
	ref := m.busy()
	m.stop()
	m.backend = newBackend(t, docker.Config{})
	m.run(template)
	b.await("the adoption", func() bool { return m.status().Count(runner.StateBusy) == 1 })
	assert.True(t, b.inspect(ref.Name).State.Running)

	require.NoError(t, m.manager.Abort(b.ctx()))
	assert.Empty(t, b.objects("runnerkit.owner="+b.owner.ID()))
}

func TestFailedJobOfALivingAgentComesWithTheFacts(t *testing.T) {
	b := newBench(t)
	const line = "Failed to perform terraform plan. Unexpected exit code: 1."
	m := b.manage(docker.Config{}, runner.Template{
		Image: b.image(testbed.Image{}), Memory: 32 << 20, Command: sh(hog + "; echo " + line + "; sleep 900"),
	})
	ref := m.busy()
	b.await("the plan to fail", func() bool { return strings.Contains(b.log(m.backend, ref, runner.LogOptions{}), line) })
	m.service.news <- runner.ProviderNews{Outcomes: []runner.Outcome{{Runner: ref.Name, Job: runner.Job{ID: "run-1"}, Result: runner.ResultFailed}}}

	failure := m.failure()
	assert.Equal(t, runner.CauseJobFailed, failure.Cause)
	assert.Equal(t, "run-1", failure.Job.ID)
	assert.Contains(t, failure.LogTail, line)
	facts := failure.Facts
	assert.Equal(t, new(true), facts.OOMKilled)
	assert.EqualValues(t, 32<<20, facts.MemoryLimit)
	assert.Equal(t, []string{runtime.GOARCH, runtime.GOARCH}, []string{facts.ImageArchitecture, facts.HostArchitecture})
	assert.Equal(t, b.reportsPeak(), facts.MemoryPeak > 0)
	assert.True(t, b.inspect(ref.Name).State.Running)
}

func TestManagerShowsAPullAndGivesItsProxyToSidecars(t *testing.T) {
	b := newBench(t)
	const proxy = "http://ci:proxy-password@proxy.test:3128"
	hasProxy := `[ "$HTTPS_PROXY" = "$(cat /proxy)" ] && echo $NO_PROXY | grep -q forge.test`
	image := b.image(testbed.Image{Files: map[string][]byte{"/proxy": []byte(proxy), "/unique": []byte(b.owner.Manager)}})
	release := b.registry.Hold()
	defer release()
	m := b.manage(docker.Config{}, runner.Template{
		Image: image, Command: sh(hasProxy + " && echo $HTTPS_PROXY; exit 5"),
		Network:  runner.Network{Proxy: registration.NewSecret(proxy), NoProxy: []string{"forge.test"}},
		Sidecars: []runner.Container{{Name: "side", Command: []string{"sleep", "900"}, Ready: sh(hasProxy)}},
	})
	b.await("the pull to show", func() bool {
		runners := m.status().Runners
		return len(runners) == 1 && strings.Contains(runners[0].Reason, "pulling "+image)
	})
	release()
	assert.Equal(t, []string{"[redacted]"}, m.failure().LogTail)
}
