package github

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/runner"
)

// The kinds of item in a message.
const (
	jobAvailable = "JobAvailable"
	jobAssigned  = "JobAssigned"
	jobStarted   = "JobStarted"
	jobCompleted = "JobCompleted"
)

// statistics are a scale set's totals.
type statistics struct {
	// Available jobs are on offer, and not the set's until they are acquired.
	Available int `json:"totalAvailableJobs"`
	// Assigned counts the set's jobs, Running ones included.
	Assigned int `json:"totalAssignedJobs"`
	Running  int `json:"totalRunningJobs"`
	Runners  int `json:"totalRegisteredRunners"`
}

// waiting counts offers too, so that a job which was never acquired does not go unseen.
func (s statistics) waiting() int { return max(s.Assigned-max(s.Running, 0), 0) + max(s.Available, 0) }

// message is what one long poll yields.
type message struct {
	id     int64
	totals *statistics
	items  []item
	// damaged says that some items could not be read.
	damaged bool
}

// item is one event in a job's life.
type item struct {
	MessageType                                     string
	RunnerRequestID, WorkflowRunID                  int64
	JobID, JobDisplayName, JobWorkflowRef           string
	OwnerName, RepositoryName, RunnerName, Result   string
	QueueTime, ScaleSetAssignTime, RunnerAssignTime string
	RequestLabels                                   []string
}

// parseMessage fails only if the message cannot even be acknowledged. A bad item
// must not block the queue, so it is skipped.
func parseMessage(data []byte) (message, error) {
	var envelope struct {
		MessageID   *int64
		MessageType string
		Statistics  *statistics
		Body        string
	}
	if json.Unmarshal(data, &envelope) != nil || envelope.MessageID == nil {
		return message{}, errors.New("it is not a message")
	}
	m := message{id: *envelope.MessageID, totals: envelope.Statistics}
	if envelope.MessageType != "RunnerScaleSetJobMessages" || envelope.Body == "" {
		return m, nil
	}
	var items []json.RawMessage
	m.damaged = json.Unmarshal([]byte(envelope.Body), &items) != nil
	for _, raw := range items {
		var it item
		if json.Unmarshal(raw, &it) != nil {
			m.damaged = true
		} else if slices.Contains([]string{jobAvailable, jobAssigned, jobStarted, jobCompleted}, it.MessageType) {
			m.items = append(m.items, it)
		}
	}
	return m, nil
}

// contradicted reports whether m's totals deny a job that it assigns and does not complete.
func (m message) contradicted() bool {
	if m.totals == nil || m.totals.Assigned > 0 {
		return false
	}
	open := map[string]bool{}
	for _, it := range m.items {
		switch it.MessageType {
		case jobAssigned:
			open[it.key()] = true
		case jobCompleted:
			delete(open, it.key())
		}
	}
	return len(open) > 0
}

// key falls back on the request's ID, which github.com may leave zero.
func (it item) key() string { return cmp.Or(it.JobID, strconv.FormatInt(it.RunnerRequestID, 10)) }

func (it item) job(s scope) runner.Job {
	at := func(text string) time.Time {
		if t, err := time.Parse(time.RFC3339, text); err == nil && t.Year() > 1 {
			return t
		}
		return time.Time{}
	}
	repository := it.RepositoryName
	if it.OwnerName != "" && !strings.Contains(repository, "/") {
		repository = it.OwnerName + "/" + repository
	}
	return runner.Job{
		ID:        transport.Clean(it.key()),
		Name:      transport.Clean(it.JobDisplayName),
		Project:   transport.Clean(repository),
		Workflow:  transport.Clean(it.JobWorkflowRef),
		RunID:     runID(it.WorkflowRunID),
		Labels:    joinLabels(it.RequestLabels),
		URL:       s.runURL(repository, it.WorkflowRunID),
		QueuedAt:  cmp.Or(at(it.QueueTime), at(it.ScaleSetAssignTime)),
		StartedAt: at(it.RunnerAssignTime),
	}
}
