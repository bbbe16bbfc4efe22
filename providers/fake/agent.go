package fake

import (
	"time"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

// agent is a runner as the service holds it. Provider.mu guards it.
type agent struct {
	provider     *Provider
	pool         *pool
	token        *token
	registeredAt time.Time
	bound        *job
	reusable     bool

	// shown is what the service says, which can lag behind the truth below.
	shown runner.Registration
	// process is set once one has connected.
	process *process
	online  bool
	// unmissed says that the runner is lost, and that the service has yet to notice.
	unmissed bool
	// job is the one that the service believes the runner to have.
	job *job
}

func (a *agent) registered() bool { return a.provider.agents[a.shown.Name] == a }

// show edits the registration, and tells the watchers.
func (a *agent) show(edit func(*runner.Registration)) {
	if !a.registered() {
		return
	}
	a.pool.history.Note(a.shown.Name, a.shown, true)
	edit(&a.shown)
	a.pool.feed.Publish(a.shown.Name, func() runner.ProviderNews {
		return runner.ProviderNews{Registrations: []runner.Registration{a.shown}}
	})
}

func (a *agent) showPresence(presence runner.Presence, job runner.Job) {
	if a.provider.config.HideBusy && presence != runner.PresenceOffline {
		presence, job = runner.PresenceOnline, runner.Job{}
	}
	if presence != a.shown.Presence || job.ID != a.shown.Job.ID {
		a.show(func(r *runner.Registration) { r.Presence, r.Job, r.Detail = presence, job, "" })
	}
}

// seekWork has a connected runner take a job, or wait for one.
func (a *agent) seekWork() {
	q := a.pool.queue
	a.showPresence(runner.PresenceIdle, runner.Job{})
	switch {
	case a.bound == nil:
		q.idle = append(q.idle, a)
		if len(q.waiting) > 0 {
			q.assign()
			a.provider.publishDemand(q)
		}
	case a.bound.waits():
		a.take(a.bound)
	default:
		a.process.say("job " + a.bound.ID + " needs no runner")
		a.process.quit(0)
	}
}

func (a *agent) take(j *job) {
	a.job, a.provider.lastJobs[a.shown.Name] = j, j
	j.agent, j.Runner, j.StartedAt = a, a.shown.Name, time.Now()
	if !j.Hold {
		j.timer = a.provider.after(j.Duration, j.finish)
	}
	if !j.Bound {
		a.pool.running++
	}
	a.process.say(lineRunning + j.ID)
	if j.Output != "" {
		a.process.say(j.Output)
	}
	a.showPresence(runner.PresenceBusy, j.public())
}

// complete ends the job, after which the runner goes on or exits.
func (a *agent) complete(result runner.Result) {
	a.process.say("job " + a.job.ID + " " + string(result))
	a.job.end(result)
	a.release()
	if a.reusable && !a.process.draining {
		a.seekWork()
		return
	}
	if a.provider.config.Style == DeregisterFirst {
		a.deregister()
	}
	a.process.quit(0)
}

func (j *job) end(result runner.Result) {
	if j.timer != nil {
		j.timer.Stop()
	}
	j.Result, j.EndedAt, j.agent, j.timer = result, time.Now(), nil, nil
}

// killJob ends the job, if one still runs. That of a dismissed runner was not wanted.
func (a *agent) killJob(by fault.Killer) {
	switch {
	case a.job == nil || a.job.Result != "":
	case a.shown.Dismissed:
		a.job.end(runner.ResultCancelled)
	default:
		a.job.KilledBy = by
		a.job.end(runner.ResultFailed)
	}
}

// release has the service learn that the job has ended.
func (a *agent) release() {
	j, q := a.job, a.pool.queue
	if j == nil {
		return
	}
	a.job = nil
	if j.Bound {
		q.bound = without(q.bound, j)
	} else {
		a.pool.running--
	}
	a.pool.feed.Publish(j.Runner, func() runner.ProviderNews { return runner.ProviderNews{Outcomes: []runner.Outcome{j.outcome()}} })
	a.provider.publishDemand(q)
}

func (a *agent) lose(by fault.Killer) {
	a.killJob(by)
	a.release()
}

func (a *agent) stopListening() {
	if a.online {
		a.online, a.pool.queue.idle = false, without(a.pool.queue.idle, a)
	}
}

func (a *agent) goOffline() {
	a.stopListening()
	a.unmissed = false
	a.release()
	a.showPresence(runner.PresenceOffline, runner.Job{})
}

// fallSilent loses a connected runner without a word to the service.
func (a *agent) fallSilent(by fault.Killer) {
	if !a.online {
		return
	}
	a.killJob(by)
	a.stopListening()
	if delay := a.provider.config.OfflineDelay; delay > 0 {
		a.unmissed = true
		a.provider.after(delay, a.goOffline)
	} else {
		a.goOffline()
	}
}

// cutOff drops the runner's connection, if it has one. Its process stays, so that
// a Manager that forgets it leaks it.
func (a *agent) cutOff(by fault.Killer) {
	if a.online || a.unmissed {
		a.killJob(by)
		a.goOffline()
	}
}

// revoke deletes the registration, whatever the runner is doing.
func (a *agent) revoke(by fault.Killer) {
	a.deregister()
	a.cutOff(by)
}

func (a *agent) deregister() {
	a.pool.history.Note(a.shown.Name, a.shown, true)
	delete(a.provider.agents, a.shown.Name)
	a.pool.agents = without(a.pool.agents, a)
}
