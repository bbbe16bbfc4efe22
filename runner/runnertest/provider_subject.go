package runnertest

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// subject is one runner of the Provider suite, which it tends as a Manager would.
type subject struct {
	runner.Runner
	t    *providerTrial
	spec runner.Spec
	// secrets are those that the registration gave.
	secrets  []string
	started  bool
	unfollow func()
}

// credentialName matches the variables whose name says that they hold a credential.
var credentialName = regexp.MustCompile(`(?i)(^|_)(token|secret|password)$`)

// register also checks that the enrollment keeps its secrets secret.
func (t *providerTrial) register(job string, reusable bool) *subject {
	t.Helper()
	ref := runner.Ref{Owner: t.owner, Name: t.owner.NewName()}
	enrollment, err := t.service.Provider.Register(t.ctx(), runner.RegisterRequest{Ref: ref, Job: job, Reusable: reusable, StopGrace: longGrace})
	require.NoError(t, err, "Register")
	s := &subject{
		t: t, secrets: enrollment.Runner.SecretValues(), unfollow: func() {},
		Runner: runner.Runner{Ref: ref, Instance: runner.Instance{Name: ref.Name}, Logs: t.service.Backend.Describe().Logs},
		spec: runner.Spec{
			Ref: ref, Template: t.info.Runner.Merge(t.service.Runner).Merge(enrollment.Runner),
			Labels: runner.Labels{Job: job, Credential: enrollment.Credential, StopGrace: longGrace},
		},
	}
	s.spec.Network = runner.Network{}
	s.hides("Enrollment.Credential, which is an ID,", enrollment.Credential)
	s.hides("the spec, outside Secrets and File.Secret,", s.spec)
	for name := range enrollment.Runner.Env {
		require.False(t, credentialName.MatchString(name), "Register gave %s in Env, which is shown in logs and specs: put it in Secrets", name)
	}
	return s
}

// registerAny registers a runner, with a job if it must have one.
func (t *providerTrial) registerAny() *subject {
	t.Helper()
	var job string
	if t.info.BoundOnly {
		job, _ = t.queue()
	}
	return t.register(job, false)
}

func (s *subject) hides(what string, value any) {
	s.t.Helper()
	shown := fmt.Sprintf("%+v", value)
	for _, secret := range s.secrets {
		require.False(s.t, strings.Contains(shown, secret), "%s shows a secret of the runner", what)
	}
}

// start runs the runner until it is ready.
func (s *subject) start() *subject {
	t := s.t
	t.Helper()
	t.Cleanup(func() { assert.NoError(t, t.service.Backend.Remove(t.ctx(), s.Ref), "Remove, to clean up") })
	_, err := t.service.Backend.Start(t.ctx(), s.spec)
	require.NoError(t, err, "Start")
	s.started = true
	t.await("the runner's command to run", func() error {
		s.refresh()
		return unless(s.Instance.Phase != runner.PhasePending, "it is %s", describe(s.Instance))
	})
	if follower := t.info.Follower; follower != nil {
		ctx, cancel := context.WithCancel(context.Background())
		var following sync.WaitGroup
		r := s.Runner
		following.Go(func() { follower.Follow(ctx, r) })
		s.unfollow = func() {
			cancel()
			t.returns("Follow, after its context ended,", following.Wait)
		}
		t.Cleanup(s.unfollow)
	}
	s.reach("the runner to be online", func(r runner.Registration) bool { return r.Presence >= runner.PresenceOnline })
	s.WasOnline = true
	return s
}

// refresh looks at the instance.
func (s *subject) refresh() {
	s.t.Helper()
	instance, err := s.t.service.Backend.Lookup(s.t.ctx(), s.Ref)
	if isNotFound(err) {
		s.Ended = true
		return
	}
	require.NoError(s.t, err, "the backend's Lookup")
	s.Instance, s.Ended = instance, instance.Phase >= runner.PhaseEnded
}

// reach waits for a registration that matches, while the runner runs.
func (s *subject) reach(what string, matches func(runner.Registration) bool) {
	s.t.Helper()
	s.t.await(what, func() error {
		s.stillRuns("while waiting for " + what)
		found, err := s.t.service.Provider.Lookup(s.t.ctx(), s.Runner)
		if err != nil {
			return err
		}
		require.Equal(s.t, s.Name, found.Name, "the name that Lookup returned")
		s.hides("the Registration", found)
		return unless(matches(found), "Lookup gives %+v", found)
	})
}

func (s *subject) stillRuns(when string) {
	s.t.Helper()
	if s.refresh(); s.Ended {
		s.t.Fatalf("the runner ended %s: it is %s, and its log is %q", when, describe(s.Instance), s.tail())
	}
}

// becomeBusy waits until the runner has the pool's one job.
func (s *subject) becomeBusy() {
	s.t.Helper()
	s.reach("the runner to be busy", func(r runner.Registration) bool {
		return r.Presence == runner.PresenceBusy || r.Presence == runner.PresenceOnline
	})
	s.t.demand("a job that a runner has to count once, in Demand.Running or Bound and not in Waiting", func(d runner.Demand) bool {
		return d.Waiting == 0 && (jobsIn(d) == 1 || jobsIn(d) == 0 && s.spec.Labels.Job != "")
	})
	s.WasBusy = true
}

// awaitEnd waits until the runner has exited, or its provider has dismissed it.
func (s *subject) awaitEnd() {
	s.t.Helper()
	s.t.await("the runner to exit, or be dismissed, after its job", func() error {
		if s.refresh(); s.Ended {
			return nil
		}
		found, err := s.t.service.Provider.Lookup(s.t.ctx(), s.Runner)
		return unless(found.Dismissed, "it runs, and Lookup gives %+v, %v", found, err)
	})
}

func (s *subject) tail() []string {
	stream, err := s.Log(s.t.ctx(), runner.LogOptions{Tail: tailLines})
	if err != nil {
		return nil
	}
	defer stream.Close()
	text, _ := io.ReadAll(stream)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// adopted returns the runner as the next process would know it.
func (s *subject) adopted() runner.Runner {
	r := s.Runner
	if s.t.service.Next != s.t.service.Provider {
		r.Adopted, r.WasOnline, r.WasBusy = true, false, false
	}
	return r
}

func (s *subject) stop() {
	s.t.Helper()
	require.NoError(s.t, s.t.service.Backend.Stop(s.t.ctx(), s.Ref, runner.StopOptions{Grace: longGrace}), "Stop")
}

// retire repeats Retire, and does as it says, until the answer is RetireRemoved.
func (s *subject) retire(provider runner.Provider, view func() runner.Runner) {
	s.t.Helper()
	s.t.await("Retire to answer RetireRemoved", func() error {
		s.refresh()
		answer, err := provider.Retire(s.t.ctx(), view())
		if err == nil && answer == runner.RetireStopFirst {
			require.False(s.t, s.Ended, "RetireStopFirst for a runner that has ended")
			s.stop()
		}
		return unless(err == nil && answer == runner.RetireRemoved, "it answers %q, %v", answer, err)
	})
}

func (s *subject) known() runner.Runner { return s.Runner }

// dismantle retires, judges, finishes and removes the runner, and returns the verdict.
func (s *subject) dismantle() (verdict runner.Verdict) {
	t := s.t
	t.Helper()
	judged := false
	judge := func() {
		if t.info.Judge != nil && s.started && !judged {
			var err error
			verdict, err = t.info.Judge.Judge(t.ctx(), s.Runner, s.tail())
			require.NoError(t, err, "Judge")
			s.hides("the Verdict", []any{verdict.Outcome, verdict.Diagnosis})
			judged = true
		}
	}
	if s.refresh(); s.Ended {
		judge()
	}
	s.retire(t.service.Provider, s.known)
	judge()
	if follower := t.info.Follower; follower != nil {
		record, ctx := runner.Record{Runner: s.Runner, Outcome: verdict.Outcome, Diagnosis: verdict.Diagnosis}, t.ctx()
		t.returns("Finish", func() { follower.Finish(ctx, record) })
		t.returns("Finish, repeated,", func() { follower.Finish(ctx, record) })
	}
	s.unfollow()
	require.NoError(t, t.service.Backend.Remove(t.ctx(), s.Ref), "Remove")
	s.retire(t.service.Provider, s.known)
	_, err := t.service.Provider.Lookup(t.ctx(), s.Runner)
	require.ErrorIs(t, err, runner.ErrNotFound, "Lookup after RetireRemoved: Retire must delete the registration of an ended runner too")
	return verdict
}
