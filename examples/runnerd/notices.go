package main

import (
	"strings"

	"github.com/runnerkit/runnerkit/runner"
)

// notices tells the dashboard what is wrong with the daemon as a whole.
func (d *daemon) notices() (notices []runner.Diagnosis) {
	if reload := d.lastReload.Load(); reload != nil && len(reload.Errors) > 0 {
		notices = append(notices, runner.Diagnosis{
			Message: "a reload failed, and the running config is kept", Detail: strings.Join(reload.Errors, "\n"), Hint: "Mend the file, and reload.",
		})
	}
	if problem := d.history.problem(); problem != "" {
		notices = append(notices, runner.Diagnosis{Message: "the history cannot be written, though jobs still run", Detail: problem})
	}
	if problem := d.memory.problem.Load(); problem != nil {
		notices = append(notices, runner.Diagnosis{Message: "the state cannot be kept, so a restart may forget pauses and dropped pools", Detail: *problem})
	}
	for _, l := range d.leftovers(d.manager.Status()) {
		left := *l.diagnosis()
		left.Message = "left of pool " + l.Pool + ": " + left.Message
		notices = append(notices, left)
	}
	return notices
}
