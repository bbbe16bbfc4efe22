package server

import (
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// notices tells the dashboard what is wrong with the daemon as a whole.
func (s *Server) notices() (notices []runner.Diagnosis) {
	if reload := s.fleet.LastReload(); reload.Failed() {
		notices = append(notices, runner.Diagnosis{
			Message: "a reload failed, and the running config is kept", Detail: strings.Join(reload.Errors, "\n"), Hint: "Mend the file, and reload.",
		})
	}
	if problem := s.history.Problem(); problem != "" {
		notices = append(notices, runner.Diagnosis{Message: "the history cannot be written, though jobs still run", Detail: problem})
	}
	if problem := s.fleet.StateProblem(); problem != nil {
		notices = append(notices, runner.Diagnosis{Message: "the state cannot be kept, so a restart may forget pauses and dropped pools", Detail: *problem})
	}
	for _, l := range s.fleet.Leftovers(s.manager.Status()) {
		left := *l.Diagnosis()
		left.Message = "left of pool " + l.Pool + ": " + left.Message
		notices = append(notices, left)
	}
	return notices
}
