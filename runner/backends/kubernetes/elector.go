package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

// ElectorConfig configures an [Elector]. The zero value finds the cluster as [Config] does.
type ElectorConfig struct {
	// Namespace holds the Lease. It, Kubeconfig, Context and REST are as in [Config].
	Namespace  string
	Kubeconfig string
	Context    string
	REST       *rest.Config
	// LeaseDuration is the longest time from a leader's death until a standby
	// leads. A leader that cannot reach the cluster stops after about half of it.
	// Zero means 15 seconds; the least is 2.
	LeaseDuration time.Duration
}

// Elector picks a leader among the Managers of one name, by a Lease. It compares
// no clock with another's: a standby times how long the Lease has not changed.
type Elector struct {
	connector connector
	// term is how long one renewal keeps standbys off. It leaves them the rest of
	// the lease's duration in which to notice.
	term time.Duration
}

var _ runner.Elector = (*Elector)(nil)

// NewElector returns an Elector. It does no I/O.
func NewElector(config ElectorConfig) (*Elector, error) {
	where := cluster{namespace: config.Namespace, kubeconfig: config.Kubeconfig, context: config.Context, rest: config.REST}
	duration := cmp.Or(config.LeaseDuration, 15*time.Second)
	var mistakes fields.List
	where.validate(&mistakes)
	if duration < 2*time.Second || duration > 24*time.Hour {
		mistakes.Addf("LeaseDuration", "is %s: use from 2s to 24h, or zero for 15s", duration)
	}
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	return &Elector{connector: connector{cluster: where}, term: (duration * 4 / 5).Truncate(time.Second)}, nil
}

// Lead implements [runner.Elector]. While it waits, it returns the error of any
// call that fails, so that a standby that could never lead does not stay silent.
func (e *Elector) Lead(ctx context.Context, name string, act func(ctx context.Context)) error {
	c, err := e.connector.connect()
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	l := &lease{
		client: c, term: e.term,
		name:   runner.Owner{Manager: name, Pool: name}.Prefix() + "leader",
		holder: host + "_" + strings.ToLower(rand.Text()[:8]),
	}
	if err := l.acquire(ctx); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	leading, lose := context.WithCancel(ctx)
	defer lose()
	// Renewals outlast ctx, since act may take its time to return.
	renewing, finish := context.WithCancel(context.WithoutCancel(ctx))
	var renewals sync.WaitGroup
	// The lead ends on a timer, since a call can outlast its context: a credential plugin heeds none.
	expiry := time.AfterFunc(time.Until(l.leadEnd()), lose)
	defer expiry.Stop()
	renewals.Go(func() {
		defer lose()
		l.keep(renewing, expiry)
	})
	defer func() {
		finish()
		renewals.Wait()
		l.release(context.WithoutCancel(ctx))
	}()
	act(leading)
	return nil
}

// lease is one attempt to lead.
type lease struct {
	client       *client
	name, holder string
	term         time.Duration
	// stored is the Lease as last read or written, and renewed when our last good write began.
	stored  *coordinationv1.Lease
	renewed time.Time
}

// A leader renews several times in its lead, and stops a third of a term before a standby may start.
func (l *lease) pollInterval() time.Duration  { return l.term / 12 }
func (l *lease) renewInterval() time.Duration { return l.term / 6 }
func (l *lease) lead() time.Duration          { return l.term * 2 / 3 }

func (l *lease) leadEnd() time.Time { return l.renewed.Add(l.lead()) }

func (l *lease) acquire(ctx context.Context) error {
	var version string
	var free time.Time
	for {
		err := l.read(ctx)
		if ignoreNotFound(err) != nil {
			return err
		}
		if l.stored.ResourceVersion != version {
			version, free = l.stored.ResourceVersion, time.Now()
			switch {
			case err != nil:
				// Whoever held the deleted Lease may not know yet.
				free = free.Add(l.term)
			case l.heldBy() != "" && l.stored.Spec.LeaseDurationSeconds != nil:
				free = free.Add(time.Duration(*l.stored.Spec.LeaseDurationSeconds) * time.Second)
			}
		}
		pause := min(time.Until(free), l.pollInterval())
		if pause <= 0 {
			err := l.take(ctx)
			if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				return err
			}
			pause = l.pollInterval()
		}
		if !timers.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (l *lease) heldBy() string { return *cmp.Or(l.stored.Spec.HolderIdentity, new("")) }

func (l *lease) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.lead())
	defer cancel()
	read := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}}
	err := l.client.get(ctx, leases, l.name, read)
	if ignoreNotFound(err) == nil {
		l.stored = read
	}
	return err
}

func (l *lease) take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.lead()/2)
	defer cancel()
	spec := &l.stored.Spec
	spec.AcquireTime, spec.LeaseDurationSeconds = new(metav1.NowMicro()), new(int32(l.term/time.Second))
	spec.LeaseTransitions = new(*cmp.Or(spec.LeaseTransitions, new(int32(-1))) + 1)
	return l.write(ctx, l.holder)
}

// write fails with a conflict if the Lease has changed since it was read.
func (l *lease) write(ctx context.Context, holder string) error {
	began, next := time.Now(), l.stored.DeepCopy()
	next.Spec.HolderIdentity, next.Spec.RenewTime = &holder, new(metav1.NewMicroTime(began))
	var err error
	if next.ResourceVersion == "" {
		err = l.client.create(ctx, leases, next)
	} else {
		err = explain("update leases/"+l.name, l.client.request(http.MethodPut, leases).Name(l.name).Body(next).Do(ctx).Into(next))
	}
	if err == nil {
		l.stored, l.renewed = next, began
	}
	return err
}

var errLeaseLost = errors.New("the Lease is no longer ours")

// rewrite writes a Lease that is ours, even if an earlier write took effect unanswered.
func (l *lease) rewrite(ctx context.Context, holder string) error {
	if l.heldBy() != l.holder {
		return errLeaseLost
	}
	err := l.write(ctx, holder)
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	if err := l.read(ctx); ignoreNotFound(err) != nil {
		return err
	}
	if l.heldBy() != l.holder {
		return errLeaseLost
	}
	return l.write(ctx, holder)
}

// keep renews the Lease until ctx ends or the lead is lost, and puts expiry off each time.
func (l *lease) keep(ctx context.Context, expiry *time.Timer) {
	for pause := l.renewInterval(); ; {
		lead, cancel := context.WithDeadline(ctx, l.leadEnd())
		lost := !timers.Sleep(lead, pause)
		if !lost {
			err := l.rewrite(lead, l.holder)
			lost, pause = errors.Is(err, errLeaseLost), l.renewInterval()
			if err != nil {
				pause = l.pollInterval()
			} else {
				lost = !expiry.Reset(time.Until(l.leadEnd()))
			}
		}
		cancel()
		if lost {
			return
		}
	}
}

// release spares a standby its wait. If it fails, the Lease runs out.
func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, l.renewInterval())
	defer cancel()
	_ = l.rewrite(ctx, "")
}
