package scalrtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/standin"
)

// StandIn takes the place of the agent program. Its fields are what a process would be given.
type StandIn struct {
	// Getenv gives SCALR_URL and SCALR_AGENT_TOKEN, which are required, and these,
	// each after SCALR_AGENT_: NAME, SINGLE, DEDICATED_TASK_ID, LOG_FORMAT,
	// DISCONNECT_ON_STOP, WORKER_ON_STOP_ACTION and WORKER_DRAIN_TIMEOUT. Nil means [os.Getenv].
	Getenv func(name string) string
	// Output gets the log. Nil discards it.
	Output io.Writer
	// Signals stop the agent. Only the first spares its task, and only if the stop action is drain.
	Signals <-chan struct{}
	// Transport reaches the [Server]. Nil means [http.DefaultTransport].
	Transport http.RoundTripper
}

// Main runs the stand-in as this process, whose environment, output and signals
// replace those fields, and then exits. It ignores its arguments.
func (s StandIn) Main() {
	s.Getenv, s.Output, s.Signals = os.Getenv, os.Stdout, standin.Notify(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	os.Exit(s.Run(context.Background()))
}

// Run runs the stand-in, and returns its exit code, which is 0 even
// after a failed task. The end of ctx kills the agent.
func (s StandIn) Run(ctx context.Context) int {
	if s.Getenv == nil {
		s.Getenv = os.Getenv
	}
	if s.Output == nil {
		s.Output = io.Discard
	}
	setting := func(name string) string { return s.Getenv("SCALR_AGENT_" + name) }
	isSet := func(name string) bool { value, _ := strconv.ParseBool(setting(name)); return value }
	log := agentLog{out: s.Output, json: setting("LOG_FORMAT") == "json"}
	for _, variable := range []string{"SCALR_URL", "SCALR_AGENT_TOKEN"} {
		if s.Getenv(variable) == "" {
			log.write(logEntry{Level: "error", Event: variable + " is required."})
			return 1
		}
	}
	host, _ := os.Hostname()
	drainSeconds, _ := strconv.Atoi(setting("WORKER_DRAIN_TIMEOUT"))
	return standin.Run(ctx, standin.Config{
		URL: s.Getenv("SCALR_URL"), Token: setting("TOKEN"), Name: cmp.Or(setting("NAME"), host),
		Task: setting("DEDICATED_TASK_ID"), Single: isSet("SINGLE"), Linger: !isSet("DISCONNECT_ON_STOP"),
		Interrupt: setting("WORKER_ON_STOP_ACTION") != "drain", DrainTimeout: time.Duration(drainSeconds) * time.Second,
		Signals: s.Signals, Transport: s.Transport, Say: log.say,
	})
}

type agentLog struct {
	out  io.Writer
	json bool
}

type logEntry struct {
	Event     string `json:"event"`
	Level     string `json:"level"`
	Timestamp string `json:"timestamp"`
	Agent     string `json:"agent_id,omitempty"`
	Workspace string `json:"workspace_id,omitempty"`
	Run       string `json:"run_id,omitempty"`
	Task      string `json:"id,omitempty"`
	Name      string `json:"name,omitempty"`
}

func (l agentLog) write(entry logEntry) {
	entry.Timestamp = time.Now().UTC().Format("2006-01-02 15:04:05.000000")
	if l.json {
		_ = json.NewEncoder(l.out).Encode(entry)
	} else {
		fmt.Fprintf(l.out, "%s [%s] %s\n", entry.Timestamp, entry.Level, entry.Event)
	}
}

// say uses the real agent's words when it is ready, for a failed task and for one that
// is gone. The others are invented.
func (l agentLog) say(event standin.Event) {
	job := event.Job
	say := func(level, text string) {
		entry := logEntry{Event: text, Level: level, Agent: event.Agent}
		if job.Task != "" {
			entry.Workspace, entry.Run, entry.Task, entry.Name = job.Workspace, job.Run, job.Task, "terraform."+job.Stage+".v2"
		}
		l.write(entry)
	}
	switch event.Kind {
	case standin.JoinFailed:
		say("error", "Cannot connect the agent: "+event.Err.Error())
	case standin.Failed:
		say("error", "The agent has failed: "+event.Err.Error())
	case standin.Joined:
		say("info", "Scalr agent is ready to receive tasks.")
	case standin.JobBegan:
		say("info", "The agent task is started.")
		for _, line := range job.Output {
			fmt.Fprintln(l.out, line)
		}
	case standin.JobEnded:
		if job.Fail {
			say("info", failureText(job.Stage))
			say("info", "The agent task is errored.")
		} else {
			say("info", "The agent task is finished.")
		}
	case standin.TaskGone:
		say("info", "The dedicated task is already taken, canceled or finished.")
	case standin.Signalled:
		say("info", "Draining: the agent takes no more tasks.")
	case standin.Aborted:
		say("warning", "Shutting down: any task is interrupted.")
	case standin.Left:
		say("info", "The agent has stopped.")
	}
}
