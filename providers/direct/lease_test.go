package direct_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

func lossOf(t require.TestingT, lease *direct.Lease) *direct.LostError {
	var lost *direct.LostError
	require.ErrorAs(t, context.Cause(lease.Context()), &lost)
	return lost
}

func (r *rig) warmPool(size int, config direct.LeaseConfig) runner.Pool {
	pool := r.leasePool("servers", size, config)
	pool.Min = 1
	return pool
}

func TestWarmRunnerIsLentAtOnceAndOnlyOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.warmPool(1, direct.LeaseConfig{}))
		pass(time.Minute)
		asked := r.ask(r.Context(), direct.LeaseRequest{})
		require.False(r, asked.waiting())
		first := r.granted(asked)
		first.Release()
		assert.ErrorIs(r, context.Cause(first.Context()), direct.ErrReleased)
		pass(time.Second)
		assert.False(r, r.runs(first.Runner), "a finished runner goes at once")

		second := r.lease(direct.LeaseRequest{})
		defer second.Release()
		assert.NotEqual(r, first.Runner, second.Runner)
		assert.Empty(r, r.manager.Status().Pool("servers").Failures)
	})
}

func TestLeaseWithMetadataGetsItsOwnRunnerEvenInAFullWarmPool(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.warmPool(1, direct.LeaseConfig{}))
		pass(time.Minute)
		lease := r.lease(direct.LeaseRequest{Metadata: map[string]string{"tenant": "acme"}, MaxWait: 10 * time.Second})
		defer lease.Release()
		instance, _ := r.backend.Instance(lease.Runner)
		assert.Equal(r, "acme", instance.Labels.Metadata["tenant"])
	})
}

func TestRunnerIsReadyOnlyWhenItsProbePasses(t *testing.T) {
	inRig(t, func(r *rig) {
		var ready atomic.Bool
		r.start(r.leasePool("servers", 1, direct.LeaseConfig{Probe: func(context.Context, direct.Endpoint) error {
			if !ready.Load() {
				return errors.New("still loading")
			}
			return nil
		}}))
		_, err := r.ask(r.Context(), direct.LeaseRequest{}).wait()
		diagnosis := diagnosisOf(r, err)
		assert.Equal(r, runner.CauseNeverRegistered, diagnosis.Cause)
		assert.Contains(r, diagnosis.Message+diagnosis.Detail, "still loading")

		asked := r.ask(r.Context(), direct.LeaseRequest{})
		pass(time.Minute)
		require.True(r, asked.waiting())
		ready.Store(true)
		r.granted(asked).Release()
	})
}

func TestDefaultProbeShakesHandsThroughDialContext(t *testing.T) {
	for name, trusts := range map[string]bool{"ServerAccepts": true, "ServerRefuses": false} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				serve := runnertest.Func(func(_ context.Context, p *runnertest.Process) int {
					config, err := mtls.Credentials{
						CA: p.Getenv(mtls.EnvCA), Certificate: p.Getenv(mtls.EnvCertificate), Key: registration.NewSecret(p.Getenv(mtls.EnvKey)),
					}.ServerConfig()
					if err != nil {
						return 1
					}
					if !trusts {
						config.ClientCAs = x509.NewCertPool()
					}
					_ = (&http.Server{ErrorLog: log.New(io.Discard, "", 0)}).Serve(tls.NewListener(p.Listener, config))
					return 0
				})
				backend := runnertest.NewBackend(runnertest.BackendConfig{Programs: []runnertest.Program{serve}})
				defer backend.Close()
				provider, err := r.Leases(direct.LeaseConfig{Deliver: direct.AsVariables, DialContext: backend.DialContext})
				require.NoError(r, err)
				r.start(runner.Pool{Name: "servers", Provider: provider, Backend: backend, Max: 1, StartTimeout: 20 * time.Second})

				lease, err := r.Lease(r.Context(), direct.LeaseRequest{})
				if trusts {
					require.NoError(r, err)
					lease.Release()
					return
				}
				diagnosis := diagnosisOf(r, err)
				assert.Contains(r, diagnosis.Message+diagnosis.Detail, "remote error: tls")
			})
		})
	}
}

func TestWrongImageFailsEveryWaitingLeaseAtOnce(t *testing.T) {
	inRig(t, func(r *rig) {
		r.setBoot(runnertest.Boot{Output: "unknown flag: --grpc-port\n", Exit: &runner.Exit{Code: 2}})
		r.start(r.leasePool("servers", 1, direct.LeaseConfig{Probe: func(context.Context, direct.Endpoint) error { return errors.New("refused") }}))
		asked := []*pending[*direct.Lease]{r.ask(r.Context(), direct.LeaseRequest{}), r.ask(r.Context(), direct.LeaseRequest{})}
		pass(5 * time.Second)
		for _, a := range asked {
			require.False(r, a.waiting())
			assert.Equal(r, runner.CauseBadCommand, diagnosisOf(r, a.err).Cause)
		}
		pass(time.Hour)
		assert.Equal(r, runnertest.Tally{Created: 1, Peak: 1}, r.backend.Tally(r.lastSpec().Owner), "no crash loop")
	})
}

func TestLeaseOutlastsAPassingFailureToStart(t *testing.T) {
	inRig(t, func(r *rig) {
		r.backend.Faults().Inject(fault.Start, 5, fault.Fault{Err: runner.ErrNoCapacity})
		r.backend.Faults().Inject(fault.Start, 2, fault.Fault{Err: runner.ErrTemporary})
		r.start(r.leasePool("servers", 1, direct.LeaseConfig{}))
		r.lease(direct.LeaseRequest{}).Release()
	})
}

func TestKeyIsExclusiveAcrossPoolsAndHoldsUpNoOtherLease(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.leasePool("a", 2, direct.LeaseConfig{}), r.leasePool("b", 1, direct.LeaseConfig{}))
		first := r.lease(direct.LeaseRequest{Key: "prod", Pool: "a"})
		second := r.ask(r.Context(), direct.LeaseRequest{Key: "prod", Pool: "b"})
		third := r.ask(r.Context(), direct.LeaseRequest{Key: "prod", Pool: "a"})
		r.lease(direct.LeaseRequest{Key: "test", Pool: "b", MaxWait: 5 * time.Second}).Release()

		_, err := r.ask(r.Context(), direct.LeaseRequest{Key: "prod", MaxWait: time.Minute}).wait()
		assert.ErrorIs(r, err, context.DeadlineExceeded)
		assert.ErrorContains(r, err, first.Runner)
		require.True(r, second.waiting())

		first.Release()
		lease := r.granted(second)
		pass(time.Minute)
		require.True(r, third.waiting())
		lease.Release()
		r.granted(third).Release()
	})
}

func TestInterruptedRunnerSavesItsStateBeforeItsKeyIsFree(t *testing.T) {
	for name, interrupt := range map[string]func(*direct.Lease, context.CancelFunc){
		"Interrupt":              func(l *direct.Lease, _ context.CancelFunc) { l.Interrupt(); l.Release() },
		"cancelled":              func(_ *direct.Lease, cancel context.CancelFunc) { cancel() },
		"cancelled, and Release": func(l *direct.Lease, cancel context.CancelFunc) { cancel(); l.Release() },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.start(r.leasePool("servers", 2, direct.LeaseConfig{}))
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				first := r.granted(r.ask(ctx, direct.LeaseRequest{Key: "prod"}))
				interrupt(first, cancel)
				r.lease(direct.LeaseRequest{Key: "prod", MaxWait: saveTime + 5*time.Second}).Release()
				assert.Equal(r, []string{first.Runner}, r.noted("saved"))
			})
		})
	}
}

func TestForgottenLeaseIsReclaimedWithTheWholeGrace(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.leasePool("servers", 2, direct.LeaseConfig{StopGrace: 10 * time.Minute, Runner: runner.Template{Command: []string{"stubborn"}}}))
		forgotten := r.lease(direct.LeaseRequest{Key: "prod", TimeLimit: time.Hour})
		next := r.ask(r.Context(), direct.LeaseRequest{Key: "prod"})
		pass(time.Hour - time.Second)
		require.NoError(r, forgotten.Context().Err())
		pass(10 * time.Minute)
		assert.Equal(r, runner.CauseTimedOut, lossOf(r, forgotten).Diagnosis.Cause)
		assert.True(r, r.runs(forgotten.Runner))
		assert.True(r, next.waiting())
		pass(10 * time.Second)
		assert.False(r, r.runs(forgotten.Runner))
		r.granted(next).Release()
	})
}

func TestCallsEndWhenTheirRunnersNodeIsLost(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.leasePool("servers", 2, direct.LeaseConfig{}))
		lost, other := r.lease(direct.LeaseRequest{}), r.lease(direct.LeaseRequest{})
		defer other.Release()
		r.backend.Faults().Inject(fault.News, 0, fault.Fault{Drop: true})
		r.backend.Vanish(lost.Runner)
		pass(3 * time.Minute)
		assert.Equal(r, runner.CauseVanished, lossOf(r, lost).Diagnosis.Cause)
		assert.NoError(r, other.Context().Err())
	})
}

func TestHolderLearnsWhichRunnerDiedWhenAndWhy(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.leasePool("servers", 2, direct.LeaseConfig{}))
		lease := r.lease(direct.LeaseRequest{Key: "prod"})
		pass(time.Minute)
		died := time.Now()
		r.backend.Evict(lease.Runner)
		pass(time.Hour)
		lost := lossOf(r, lease)
		assert.Equal(r, lease.Runner, lost.Runner)
		assert.WithinDuration(r, died, lost.Time, 0)
		assert.Equal(r, runner.CauseEvicted, lost.Diagnosis.Cause)
		assert.Len(r, r.noted("start"), 1, "the job is not repeated")

		next := r.lease(direct.LeaseRequest{Key: "prod", MaxWait: 5 * time.Second})
		defer next.Release()
		assert.NotEqual(r, lease.Runner, next.Runner)
	})
}

func TestRestartStopsInheritedLeasesGentlyBeforeGrantingAKey(t *testing.T) {
	inRig(t, func(r *rig) {
		pool := func() runner.Pool { return r.leasePool("servers", 3, direct.LeaseConfig{}) }
		r.start(pool())
		old := r.lease(direct.LeaseRequest{Key: "prod"})
		r.backend.Faults().Inject(fault.List, 1, fault.Fault{Delay: 10 * time.Second})
		r.restart(pool)
		assert.ErrorIs(r, context.Cause(old.Context()), runner.ErrStopped)

		keyed := r.ask(r.Context(), direct.LeaseRequest{Key: "prod"})
		r.lease(direct.LeaseRequest{}).Release()
		assert.True(r, r.runs(old.Runner), "a lease without a key does not wait")
		r.granted(keyed).Release()
		assert.Equal(r, []string{old.Runner}, r.noted("saved"))
	})
}

func TestInheritedLeaseGetsOneSignalAndItsWholeGraceAcrossRestarts(t *testing.T) {
	inRig(t, func(r *rig) {
		pool := func() runner.Pool {
			return r.leasePool("servers", 3, direct.LeaseConfig{StopGrace: time.Hour, Runner: runner.Template{Command: []string{"stubborn"}}})
		}
		r.start(pool())
		old := r.lease(direct.LeaseRequest{Key: "prod"})
		r.restart(pool)
		pass(30 * time.Minute)
		r.restart(pool)
		keyed := r.ask(r.Context(), direct.LeaseRequest{Key: "prod"})
		pass(29 * time.Minute)
		instance, _ := r.backend.Instance(old.Runner)
		assert.Equal(r, 1, instance.Signals)
		assert.True(r, r.runs(old.Runner) && keyed.waiting())
		r.granted(keyed).Release()
		assert.False(r, r.runs(old.Runner))
	})
}

func TestRotationBreaksNoLeaseAndLeavesNoOldCredentials(t *testing.T) {
	inRig(t, func(r *rig) {
		ca, err := mtls.NewCA()
		require.NoError(r, err)
		pool := func() runner.Pool {
			p := r.leasePool("servers", 3, direct.LeaseConfig{Issuer: ca})
			p.Min = 2
			return p
		}
		r.start(pool())
		for rotation := range 7 {
			lease := r.lease(direct.LeaseRequest{})
			require.NoError(r, ca.Rotate())
			pass(5 * time.Minute)
			require.NoError(r, lease.Context().Err())
			require.True(r, r.runs(lease.Runner))
			if rotation%2 == 1 {
				r.restart(pool)
			}
			lease.Release()
			pass(5 * time.Minute)
			require.Len(r, r.backend.Instances(), 2)
			for _, instance := range r.backend.Instances() {
				assert.Equal(r, ca.ID(), instance.Labels.Credential)
			}
		}
	})
}

func TestCertificateOfAWarmRunnerOutlastsAnyLease(t *testing.T) {
	for _, idle := range []time.Duration{59 * time.Minute, 61 * time.Minute, 10 * time.Hour} {
		inRig(t, func(r *rig) {
			r.start(r.warmPool(1, direct.LeaseConfig{TimeLimit: 3 * time.Hour}))
			pass(idle)
			lease := r.lease(direct.LeaseRequest{MaxWait: 5 * time.Second})
			defer lease.Release()
			assert.Greater(r, time.Until(lease.TLS.Certificates[0].Leaf.NotAfter), 3*time.Hour)
		})
	}
}

func TestFailedDeliveryFailsTheLeaseInItsWords(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(r.leasePool("servers", 1, direct.LeaseConfig{Deliver: func(string, mtls.Credentials) (runner.Template, error) {
			return runner.Template{}, fmt.Errorf("the vault is sealed: %w", runner.ErrUnauthorized)
		}}))
		_, err := r.ask(r.Context(), direct.LeaseRequest{}).wait()
		assert.ErrorIs(r, err, runner.ErrUnauthorized)
		assert.ErrorContains(r, err, "the vault is sealed")
	})
}
