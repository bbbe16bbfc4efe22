package fake

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

const (
	envService = "FAKE_SERVICE"
	envToken   = "FAKE_TOKEN"

	lineConnected = "connected; listening for jobs"
	lineRunning   = "running job "
	lineRefused   = "the service refused the runner's token"
)

// process is a runner's program. Provider.mu guards it.
type process struct {
	output io.Writer
	exit   func(code int)
	// agent is set once it has connected.
	agent           *agent
	draining, ended bool
}

// Launch plays a runner that p registered, which makes p a Program of package
// runnertest. It returns nils for any other spec. The runner's token, which
// begins with "fake-secret-", is good for one connection under its own name.
func (p *Provider) Launch(spec runner.Spec, output io.Writer, exit func(code int)) (signal func(), kill func(by fault.Killer)) {
	if spec.Env[envService] != p.id {
		return nil, nil
	}
	proc := &process{output: output, exit: exit}
	ref, secret := spec.Ref, spec.Secrets[envToken].Reveal()
	timers.AfterFunc(p.config.ConnectDelay, func() {
		f := p.faults.Next(context.Background(), fault.Call{Op: fault.Connect, Ref: ref})
		if !f.Hang {
			p.after(f.Delay, func() { p.connect(proc, ref, secret, f.Err) })
		}
	})
	return func() { p.locked(proc.signal) }, func(by fault.Killer) { p.locked(func() { proc.kill(by) }) }
}

func (p *Provider) connect(proc *process, ref runner.Ref, secret string, err error) {
	a, life := p.find(ref), p.config.CredentialLife
	switch {
	case proc.ended:
	case err != nil:
		proc.say(err.Error())
		proc.quit(1)
	case a == nil, a.process != nil, secret == "", secret != a.token.secret, life > 0 && time.Since(a.registeredAt) > life:
		proc.say(lineRefused)
		proc.quit(1)
	default:
		proc.say(lineConnected)
		proc.agent, a.process, a.online = a, proc, true
		a.seekWork()
	}
}

func (proc *process) say(line string) { _, _ = fmt.Fprintln(proc.output, line) }

// quit exits in good order: the service knows at once.
func (proc *process) quit(code int) {
	if proc.ended {
		return
	}
	proc.ended = true
	if proc.agent != nil {
		proc.agent.goOffline()
	}
	proc.exit(code)
}

func (proc *process) signal() {
	a := proc.agent
	switch {
	case proc.ended:
	case a == nil || a.job == nil:
		proc.quit(0)
	case a.provider.config.Style == StopFirst && !proc.draining && !a.shown.Dismissed:
		proc.draining = true
		proc.say("draining; a second signal kills the job")
	case a.shown.Dismissed:
		a.lose(fault.BySignal)
		proc.quit(0)
	default:
		a.lose(fault.BySignal)
		proc.quit(1)
	}
}

func (proc *process) kill(by fault.Killer) {
	proc.ended = true
	if proc.agent != nil {
		proc.agent.fallSilent(by)
	}
}
