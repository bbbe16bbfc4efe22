// Package standin is the part that the stand-in agent programs share: it joins a
// fake server's pool, takes jobs, and obeys signals. The vendors do not publish
// their agents' protocols, so this one is the project's own.
package standin

// Path is where a fake server takes each [Request], as a POST with the agent's
// token as its bearer.
const Path = "/stand-in/agent"

// Step is what a [Request] asks.
type Step string

// The steps of an agent's life. Next and Work wait for their answer, for a time.
const (
	// Join makes the agent's record.
	Join Step = "join"
	// Next asks for a job.
	Next Step = "next"
	// Work asks whether the agent's job is over.
	Work Step = "work"
	// Finish reports the end of the job.
	Finish Step = "finish"
	// Drain ends the wait for a job, and every later one.
	Drain Step = "drain"
	// Leave takes the agent out of its pool.
	Leave Step = "leave"
)

// Request is a message from an agent.
type Request struct {
	Step Step `json:"step"`
	// Name and Task come with Join, and Agent, an ID, with every other step.
	Name  string `json:"name,omitempty"`
	Task  string `json:"task,omitempty"`
	Agent string `json:"agent,omitempty"`
}

// Reply is the body of a 200. Any other status has a line of text, and a 4xx is final.
type Reply struct {
	// Agent and Pool are IDs that answer Join.
	Agent string `json:"agent,omitempty"`
	Pool  string `json:"pool,omitempty"`
	// Job answers Next, if there is one.
	Job *Job `json:"job,omitempty"`
	// Over answers Work if the job is over, and Next if no job will come.
	Over bool `json:"over,omitempty"`
}

// Job is one stage of a run, as an agent sees it.
type Job struct {
	Run       string `json:"run"`
	Stage     string `json:"stage"`
	Workspace string `json:"workspace,omitempty"`
	// Task is the job's own ID, where the service gives it one.
	Task string `json:"task,omitempty"`
	// Output is what the job writes to the agent's log.
	Output []string `json:"output,omitempty"`
	Fail   bool     `json:"fail,omitempty"`
}
