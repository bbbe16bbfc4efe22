package githubtest

import (
	"strings"
	"time"
)

// Lies are ways in which the server misreports while its calls succeed, as GitHub is
// reported to do at times. They change nothing that happens. The zero value is the truth.
type Lies struct {
	// BusyAsIdle shows each runner that has a job as not busy, and accepts its deletion. The job goes on.
	BusyAsIdle bool
	// Offline shows each runner as offline. One that listens still gets jobs.
	Offline bool
	// Skew is added to the times of jobs in answers, messages and webhooks. Unlike
	// [Server.SetClockSkew], it leaves tokens and the Date header right.
	Skew time.Duration
}

// misreports are the ways in which the server's answers depart from the truth.
type misreports struct {
	Lies
	runStatus map[*run]string
}

// SetLies has the server tell these lies from now on, and no others.
func (s *Server) SetLies(lies Lies) { s.update(func() { s.misreports.Lies = lies }) }

// SetRunStatus fixes the status that is shown for the run that a job is in, such
// as "pending", whatever its jobs do. An empty status ends that.
func (s *Server) SetRunStatus(id int64, status string) {
	s.withJob(id, func(j *job) {
		if s.misreports.runStatus == nil {
			s.misreports.runStatus = map[*run]string{}
		}
		s.misreports.runStatus[j.run], j.run.updated = status, s.now()
	})
}

func (s *Server) shownStatus(r *run) string {
	if status := s.misreports.runStatus[r]; status != "" {
		return status
	}
	// One job that awaits approval marks its whole run, although the others go on.
	if r.count[statusWaiting] > 0 {
		return statusWaiting
	}
	return r.status()
}

func (s *Server) shownPresence(r *runner) string {
	if r.online && !s.misreports.Offline {
		return "online"
	}
	return "offline"
}

func (s *Server) shownBusy(r *runner) bool { return r.job != nil && !s.misreports.BusyAsIdle }

func (s *Server) shownTime(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(s.misreports.Skew)
}

// deleteRecord deletes a runner at a client's request. One that has a job works on, unseen.
func (s *Server) deleteRecord(r *runner) {
	if r.job == nil {
		s.deregister(r)
	} else {
		delete(r.scope.runners, strings.ToLower(r.name))
	}
}

func (r *runner) hasRecord() bool { return r.scope.runners[strings.ToLower(r.name)] == r }
