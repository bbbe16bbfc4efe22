package githubtest

import (
	"strings"
	"time"
)

// misreports are the ways in which the server's answers depart from the truth.
type misreports struct {
	busyHidden    bool
	onlineHidden  bool
	timestampSkew time.Duration
	runStatus     map[*run]string
}

// SetBusyHidden makes the server show each runner that has a job as not busy, and
// accept its deletion, as GitHub is reported to do at times. The job goes on.
func (s *Server) SetBusyHidden(hidden bool) { s.update(func() { s.misreports.busyHidden = hidden }) }

// SetOnlineHidden makes the server show each runner as offline, as GitHub is reported
// to do at times. One that listens still gets jobs.
func (s *Server) SetOnlineHidden(hidden bool) {
	s.update(func() { s.misreports.onlineHidden = hidden })
}

// SetTimestampSkew adds d to the times of jobs in answers, messages and webhooks.
// Unlike [Server.SetClockSkew], it leaves tokens and the Date header right.
func (s *Server) SetTimestampSkew(d time.Duration) {
	s.update(func() { s.misreports.timestampSkew = d })
}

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
	if r.online && !s.misreports.onlineHidden {
		return "online"
	}
	return "offline"
}

func (s *Server) shownBusy(r *runner) bool { return r.job != nil && !s.misreports.busyHidden }

func (s *Server) shownTime(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(s.misreports.timestampSkew)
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
