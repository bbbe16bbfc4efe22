package plan_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/runnerkit/runnerkit/runner/internal/plan"
	"github.com/runnerkit/runnerkit/scaling"
)

var errInjected = errors.New("injected")

// latency is how long a call takes each way.
const latency = 10 * time.Millisecond

// manager is one term of the lead: a planner, and the least that carries out its actions.
type manager struct {
	*world
	planner *plan.Pool
	spares  int
	heed    func(*plan.Event)
	inbox   []plan.Input
	woken   bool
	due     time.Time
	// launches cuts off each that is under way.
	launches map[string]func()
}

func newManager(w *world, account *plan.Account) *manager {
	newName := func() string {
		w.names++
		return fmt.Sprint("r", w.names)
	}
	return &manager{world: w, launches: map[string]func(){}, planner: plan.New(plan.Config{NewName: newName, Seed: uint64(w.seq), Account: account})}
}

func (m *manager) post(input plan.Input) {
	m.inbox = append(m.inbox, input)
	m.wake()
}

func (m *manager) wake() {
	if !m.woken {
		m.woken = true
		m.after(0, m.pass)
	}
}

func (m *manager) pass() {
	if m.woken = false; m.manager != m {
		return
	}
	m.checkProgress(m.now)
	for _, input := range m.inbox {
		m.planner.Step(m.now, input)
	}
	m.inbox = m.inbox[:0]
	if s, ok := m.planner.Survey(m.now); ok {
		m.planner.Step(m.now, plan.Scaled{Decision: scaling.Decision{Want: s.Busy + s.Waiting + m.spares}})
	}
	due := m.planner.Plan(m.now)
	out := m.planner.Take()
	for i := range out.Events {
		m.checkEvent(m.world, &out.Events[i])
		m.heed(&out.Events[i])
	}
	for i := range out.Actions {
		m.begin(new(out.Actions[i]))
	}
	m.noteDoubts(m.planner)
	if !due.IsZero() && (due.Before(m.due) || !m.due.After(m.now)) {
		m.due = due
		m.after(max(0, due.Sub(m.now)), m.wake)
	}
}

// begin carries out an action. One that is under way when its Manager dies still takes effect.
func (m *manager) begin(action *plan.Action) {
	m.noteAction(action)
	name := action.Runner.Name
	switch action.Op {
	case plan.Listen:
		a := m.agent(name)
		if a.listener = m; a.testimony != (plan.Testimony{}) && !a.silent {
			m.post(plan.Heard{Runner: name, Testimony: a.testimony})
		}
		return
	case plan.StopListening:
		m.agent(name).listener = nil
		return
	case plan.CancelLaunch:
		if cancel := m.launches[name]; cancel != nil {
			cancel()
		}
		return
	}
	back, trouble := latency, m.failing[action.Op]
	if slow := m.slow[action.Op]; m.now.Before(slow.until) {
		back = slow.delay
	}
	var fault *plan.Fault
	if m.now.Before(trouble.until) {
		fault = &plan.Fault{Err: errInjected, Temporary: true}
	}
	if m.needsDownBackend(action) {
		if fault, trouble.after = (&plan.Fault{Err: errInjected, Temporary: true}), false; m.outage(action.Backend) == "hangs" {
			back = time.Minute
		}
	}
	if action.Op == plan.Launch {
		m.after(latency, func() { m.launch(action, fault, trouble.after, back) })
		return
	}
	m.after(latency, func() {
		var result plan.Input
		if fault == nil || trouble.after {
			result = m.perform(action)
		}
		if fault != nil {
			result = failed(action.Reply(fault))
		}
		m.after(back, func() { m.post(result) })
	})
}

func (m *manager) needsDownBackend(action *plan.Action) bool {
	switch action.Op {
	case plan.Inspect:
		return m.unreachable(action.Backend) || !action.Runner.Placed && m.unreachable(m.agent(action.Runner.Name).backend)
	case plan.Launch, plan.ListInstances, plan.Stop, plan.StopAgain, plan.Remove:
		return m.unreachable(action.Backend)
	default:
		return false
	}
}

func failed(reply plan.Reply) plan.Input {
	switch reply.Op {
	case plan.ReadDemand:
		return plan.DemandRead{Reply: reply}
	case plan.ListRegistrations:
		return plan.RegistrationsListed{Reply: reply}
	case plan.ListInstances:
		return plan.InstancesListed{Reply: reply}
	case plan.Inspect, plan.AskProvider:
		return plan.Inspected{Reply: reply}
	case plan.Retire:
		return plan.Retired{Reply: reply}
	case plan.Examine, plan.Conclude:
		reply.Fault = nil // It is answered with what could be learnt, which is nothing.
		return plan.Examined{Reply: reply}
	default:
		return reply
	}
}

// launch fails between its two halves, unless the fault comes after its effect.
func (m *manager) launch(action *plan.Action, fault *plan.Fault, after bool, delay time.Duration) {
	labels := action.Runner.Labels
	a := &agent{
		name: action.Runner.Name, backend: action.Backend, location: labels.Location, boundTo: labels.Job,
		reusable: m.reusable && labels.Job == "", registered: true, excused: fault != nil || m.anyLie() || m.outage(action.Backend) != "",
	}
	if m.agents = append(m.agents, a); m.sharesToken {
		labels.Credential = m.token()
	}
	m.post(plan.Registered{Runner: a.name, Labels: labels})
	result := plan.Launched{Reply: action.Reply(fault), Instance: plan.Instance{Phase: plan.PhaseGone}}
	if m.unreachable(a.backend) {
		result.Instance.Phase = plan.PhaseUnseen
	}
	m.launches[a.name] = func() {
		delete(m.launches, a.name)
		m.post(plan.Launched{Reply: action.Reply(&plan.Fault{Err: errInjected})})
	}
	m.after(delay, func() {
		if m.launches[a.name] == nil {
			return
		}
		if delete(m.launches, a.name); m.manager == m && (fault == nil || after) {
			m.create(a, labels)
			result.Instance = a.instance
		}
		m.post(result)
	})
}

func (w *world) create(a *agent, labels plan.Labels) {
	boot := w.nextBoot
	a.instance, w.nextBoot = plan.Instance{Name: a.name, Phase: plan.PhasePending, Labels: labels, CreatedAt: w.now}, ""
	if labels.Revision == "broken" {
		boot = "crash"
	}
	if boot == "unschedulable" || w.outage(a.backend) == "full" {
		boot, a.excused, a.instance.Problem = "unschedulable", true, &plan.Fault{Err: errInjected, NoRoom: true}
	}
	w.after(3*time.Second, func() { w.boot(a, boot) })
	w.checkMax(w)
}

func (m *manager) perform(action *plan.Action) plan.Input {
	reply, a := action.Reply(nil), m.agent(action.Runner.Name)
	instance := a.instance
	if instance.Phase == plan.PhaseUnseen {
		instance.Phase = plan.PhaseGone
	}
	switch action.Op {
	case plan.ReadDemand:
		return plan.DemandRead{Reply: reply, Demand: m.demand()}
	case plan.ListRegistrations:
		listed := plan.RegistrationsListed{Reply: reply}
		for _, a := range m.agents {
			if r := m.registration(a); r.Presence != plan.PresenceAbsent {
				listed.Registrations = append(listed.Registrations, r)
			}
		}
		return listed
	case plan.ListInstances:
		listed := plan.InstancesListed{Reply: reply}
		for _, a := range m.agents {
			if a.instance.Phase != plan.PhaseUnseen && a.backend == action.Backend {
				listed.Instances = append(listed.Instances, a.instance)
			}
		}
		return listed
	case plan.AskProvider:
		return plan.Inspected{Reply: reply, Registration: m.registration(a)}
	case plan.Inspect:
		reply.Backend = a.backend
		return m.inspect(action, a, plan.Inspected{Reply: reply, Instance: instance})
	case plan.Examine, plan.Conclude:
		return plan.Examined{Reply: reply, Instance: instance, Verdict: m.judge(a)}
	case plan.Retire:
		return plan.Retired{Reply: reply, Answer: m.retire(a, action.Runner.Ended)}
	case plan.Stop, plan.StopAgain:
		m.stop(a, action.Op == plan.StopAgain)
	case plan.Remove:
		m.destroy(a, "a removal")
		a.instance = plan.Instance{}
		m.report(a)
	case plan.Sweep:
		for _, a := range m.agents {
			if action.Final && a.location == m.location {
				m.killJob(a, "a sweep")
			}
		}
	}
	return reply
}

func (m *manager) inspect(action *plan.Action, a *agent, result plan.Inspected) plan.Inspected {
	if result.Instance.Phase != plan.PhaseRunning {
		return result
	}
	if action.Ask.Registration {
		result.Registration = m.registration(a)
	}
	if action.Ask.Output {
		result.Testimony = new(a.testimony)
	}
	if action.Ask.Job {
		result.Outcome = m.judge(a).Outcome
	}
	return result
}

func (w *world) judge(a *agent) (verdict plan.Verdict) {
	switch j := a.lastJob; {
	case w.noJudge || a.location != w.location:
	case j != nil && j.result != "":
		if verdict.Outcome = new(w.outcome(j)); j.result == plan.Succeeded && !a.alive {
			verdict.Ending = plan.EndingWorked
		}
	case j == nil && a.wasConnected && a.instance.Exited && a.instance.ExitCode == 0:
		verdict.Ending = plan.EndingRetired
	}
	return verdict
}

// retire believes ended, as a real provider must.
func (w *world) retire(a *agent, ended bool) plan.Answer {
	switch presence := w.registration(a).Presence; {
	case presence == plan.PresenceAbsent && (w.drains || !a.registered || a.location != w.location || w.lying(lieDeletes)):
		return plan.AnswerRemoved
	case w.drains && !ended:
		return plan.AnswerStopFirst
	case w.drains:
		w.killJob(a, "the deletion of its token")
	case a.job != nil && !a.dismissed && !w.lying(lieDeletes):
		return plan.AnswerBusy
	}
	a.registered = false
	return plan.AnswerRemoved
}

func (w *world) stop(a *agent, again bool) {
	first := a.instance.StoppedAt.IsZero()
	if a.instance.Phase != plan.PhasePending && a.instance.Phase != plan.PhaseRunning || !first && !again {
		return
	}
	if first {
		a.instance.StoppedAt = w.now
	}
	if a.instance.Phase == plan.PhasePending {
		a.instance.Phase = plan.PhaseEnded
		w.report(a)
	}
	w.signal(a)
}
