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

	"github.com/runnerkit/runnerkit/internal/agentpool/standin"
)

// AgentConfig is what a process would give to the stand-in agent.
type AgentConfig struct {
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

// AgentMain makes this process the stand-in agent, and does not return. It ignores its arguments.
func AgentMain() {
	signals := standin.Notify(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	os.Exit(RunAgent(context.Background(), AgentConfig{Output: os.Stdout, Signals: signals}))
}

// RunAgent runs the stand-in agent, and returns its exit code, which is 0 even
// after a failed task. The end of ctx kills the agent.
func RunAgent(ctx context.Context, config AgentConfig) int {
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	if config.Output == nil {
		config.Output = io.Discard
	}
	setting := func(name string) string { return config.Getenv("SCALR_AGENT_" + name) }
	isSet := func(name string) bool { value, _ := strconv.ParseBool(setting(name)); return value }
	log := agentLog{out: config.Output, json: setting("LOG_FORMAT") == "json"}
	for _, variable := range []string{"SCALR_URL", "SCALR_AGENT_TOKEN"} {
		if config.Getenv(variable) == "" {
			log.write(logEntry{Level: "error", Event: variable + " is required."})
			return 1
		}
	}
	host, _ := os.Hostname()
	drainSeconds, _ := strconv.Atoi(setting("WORKER_DRAIN_TIMEOUT"))
	return standin.Run(ctx, standin.Config{
		URL: config.Getenv("SCALR_URL"), Token: setting("TOKEN"), Name: cmp.Or(setting("NAME"), host),
		Task: setting("DEDICATED_TASK_ID"), Single: isSet("SINGLE"), Linger: !isSet("DISCONNECT_ON_STOP"),
		Interrupt: setting("WORKER_ON_STOP_ACTION") != "drain", DrainTimeout: time.Duration(drainSeconds) * time.Second,
		Signals: config.Signals, Transport: config.Transport, Say: log.say,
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
	entry.Timestamp = time.Now().UTC().Format(time.RFC3339Nano)
	if l.json {
		_ = json.NewEncoder(l.out).Encode(entry)
	} else {
		fmt.Fprintf(l.out, "%s [%s] %s\n", entry.Timestamp, entry.Level, entry.Event)
	}
}

// say uses the real agent's words for a failed task and for one that is gone. The others are invented.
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
		say("info", "The agent is connected.")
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
