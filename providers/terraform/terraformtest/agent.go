package terraformtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/agentpool/standin"
)

// StandIn takes the place of the agent program. Its fields are what a process would be given.
type StandIn struct {
	// Getenv gives TFC_ADDRESS and TFC_AGENT_TOKEN, which are required, and
	// TFC_AGENT_NAME and TFC_AGENT_SINGLE. Nil means [os.Getenv].
	Getenv func(name string) string
	// Output gets the log. Nil discards it.
	Output io.Writer
	// Signals stop the agent: the first after its job, the second at once.
	Signals <-chan struct{}
	// Transport reaches the [Server]. Nil means [http.DefaultTransport].
	Transport http.RoundTripper
}

// Main runs the stand-in as this process, whose environment, output and signals
// replace those fields, and then exits. It ignores its arguments.
func (s StandIn) Main() {
	s.Getenv, s.Output, s.Signals = os.Getenv, os.Stdout, standin.Notify(os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	os.Exit(s.Run(context.Background()))
}

// Run runs the stand-in, and returns its exit code, which is 0 even
// after a failed job. The end of ctx kills the agent.
func (s StandIn) Run(ctx context.Context) int {
	if s.Getenv == nil {
		s.Getenv = os.Getenv
	}
	if s.Output == nil {
		s.Output = io.Discard
	}
	log := agentLog{s.Output}
	name := s.Getenv("TFC_AGENT_NAME")
	log.printf("INFO", "agent: Starting: agent_name=%s agent_version=stand-in os=%s arch=%s", name, runtime.GOOS, runtime.GOARCH)
	// The real agent's default address is the live service, which a stand-in must not call.
	for _, variable := range []string{"TFC_ADDRESS", "TFC_AGENT_TOKEN"} {
		if s.Getenv(variable) == "" {
			log.printf("ERROR", "agent: %s is required", variable)
			return 1
		}
	}
	single, _ := strconv.ParseBool(s.Getenv("TFC_AGENT_SINGLE"))
	return standin.Run(ctx, standin.Config{
		URL: s.Getenv("TFC_ADDRESS"), Token: s.Getenv("TFC_AGENT_TOKEN"), Name: name, Single: single,
		Signals: s.Signals, Transport: s.Transport, Say: log.say,
	})
}

type agentLog struct{ out io.Writer }

func (l agentLog) printf(level, format string, args ...any) {
	fmt.Fprintf(l.out, "%s %-7s %s\n", time.Now().UTC().Format("2006-01-02T15:04:05.000Z"), "["+level+"]", fmt.Sprintf(format, args...))
}

// say has the real agent's words, but for errors and the second signal, which are not published.
func (l agentLog) say(event standin.Event) {
	switch event.Kind {
	case standin.JoinFailed:
		l.printf("ERROR", "agent: Failed starting core plugin: error=%q", "agent registration failed: "+event.Err.Error())
	case standin.Failed:
		l.printf("ERROR", "core: Unrecoverable error, shutting down: error=%q", event.Err)
	case standin.Joined:
		l.printf("INFO", "core: Agent registered successfully with HCP Terraform: agent_id=%s agent_pool_id=%s", event.Agent, event.Pool)
		l.printf("INFO", "agent: Core version is up to date: version=stand-in")
	case standin.Waiting:
		l.printf("INFO", "core: Waiting for next job")
	case standin.JobBegan:
		l.printf("INFO", "core: Job received: job_type=%s job_id=%s", event.Job.Stage, event.Job.Run)
		l.printf("INFO", "terraform: Handling run: run_id=%s run_operation=%s workspace_name=%s", event.Job.Run, event.Job.Stage, event.Job.Workspace)
		for _, line := range event.Job.Output {
			fmt.Fprintln(l.out, line)
		}
	case standin.JobEnded:
		if event.Job.Fail {
			l.printf("ERROR", `terraform: Failed handling run: error="failed running terraform %s (exit 1)"`, event.Job.Stage)
		}
		l.printf("INFO", "terraform: Finished handling run")
	case standin.Signalled:
		// The agent says that it shuts down although its job goes on.
		fmt.Fprintln(l.out, "Received interrupt, shutting down")
		l.printf("INFO", "agent: Shutting down")
	case standin.Aborted:
		l.printf("WARN", "agent: Received a second interrupt, exiting at once")
	case standin.Left:
		l.printf("INFO", "core: Shutdown complete")
	}
}
