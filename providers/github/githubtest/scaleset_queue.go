package githubtest

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxItemsInMessage = 50

type message struct {
	id   int64
	body string
}

func (set *scaleSet) post(item object) {
	set.items = append(set.items, item)
	set.changed.wake()
}

func (s *Server) joinSet(j *job, set *scaleSet) {
	j.set = set
	set.backlog = append(set.backlog, j)
	if s.cfg.OfferJobs {
		set.post(s.offerItem(j))
	}
	s.fill(set)
}

// fill assigns jobs to a set, up to the capacity that it last stated.
func (s *Server) fill(set *scaleSet) {
	for !s.cfg.OfferJobs && len(set.backlog) > 0 && (set.capacity < 0 || set.assigned < set.capacity) {
		s.assign(set.backlog[0])
	}
}

func (s *Server) assign(j *job) {
	j.set.backlog = without(j.set.backlog, j)
	j.set.assigned++
	j.assignedAt = s.now()
	j.set.post(s.jobItem(j, "JobAssigned"))
	s.findRunner(j)
}

// leaveSet ends a job's part in its scale set, if it has one.
func (s *Server) leaveSet(j *job, conclusion string) {
	set := j.set
	if set == nil {
		return
	}
	if j.assignedAt.IsZero() {
		set.backlog = without(set.backlog, j)
	} else {
		set.assigned--
		if !j.StartedAt.IsZero() {
			set.running--
		}
		item := s.jobItem(j, "JobCompleted")
		item["result"], item["finishTime"] = strings.ToLower(resultOf(conclusion)), s.shownTime(s.now())
		set.post(item)
	}
	j.set, j.assignedAt = nil, time.Time{}
	s.fill(set)
}

// resultOf spells a conclusion as the runner does.
func resultOf(conclusion string) string {
	switch conclusion {
	case conclusionSuccess:
		return "Succeeded"
	case conclusionFailure:
		return "Failed"
	}
	return "Canceled"
}

func (s *Server) jobItem(j *job, kind string) object {
	item := object{
		"messageType": kind, "jobId": j.guid, "runnerRequestId": 0, "jobDisplayName": j.Name, "requestLabels": j.Labels,
		"ownerName": j.run.repo.parent.name, "repositoryName": j.run.repo.shortName(), "workflowRunId": j.RunID, "eventName": "push",
		"jobWorkflowRef": j.Repository + "/.github/workflows/" + j.Workflow + ".yml@refs/heads/main",
		"queueTime":      s.shownTime(j.QueuedAt), "scaleSetAssignTime": s.shownTime(j.assignedAt),
		"runnerAssignTime": s.shownTime(j.StartedAt), "finishTime": time.Time{},
	}
	if s.cfg.OfferJobs {
		item["runnerRequestId"] = j.requestID()
	}
	if !j.StartedAt.IsZero() {
		item["runnerId"], item["runnerName"] = j.runner.id, j.runner.name
	}
	return item
}

func (s *Server) offerItem(j *job) object {
	item := s.jobItem(j, "JobAvailable")
	item["acquireJobUrl"] = j.set.url + "/acquirejobs"
	return item
}

func (s *Server) acquirableJobs(_ *call, set *scaleSet) reply {
	if !s.cfg.OfferJobs || len(set.backlog) == 0 {
		return reply{status: http.StatusNoContent}
	}
	return list(renderAll(set.backlog, s.offerItem))
}

// requestID differs from the job's ID in the REST API, as it does on GitHub.
func (j *job) requestID() int64 { return j.ID + 1<<32 }

// acquireJobs grants every job that is still on offer, whatever the set's capacity.
func (s *Server) acquireJobs(c *call, set *scaleSet) reply {
	if refusal, alive := s.checkSession(c.credential.session); !alive {
		return refusal
	}
	var wanted, won []int64
	if c.credential.session.set != set || !c.decode(&wanted) {
		return s.mistake(c, http.StatusBadRequest, "The body must list request IDs, and the token be this scale set's")
	}
	for _, id := range wanted {
		if i := slices.IndexFunc(set.backlog, func(j *job) bool { return j.requestID() == id }); i >= 0 {
			s.assign(set.backlog[i])
			won = append(won, id)
		}
	}
	return list(won)
}

func (s *Server) getMessage(c *call, open *session) reply {
	set := open.set
	cursor, err := strconv.ParseInt(cmp.Or(c.query("lastMessageId"), "0"), 10, 64)
	if err != nil || !strings.Contains(c.Header.Get("Accept"), "api-version="+apiVersion) {
		return s.mistake(c, http.StatusBadRequest, "Accept must name api-version "+apiVersion+", and lastMessageId be a number")
	}
	if stated := c.Header.Get("X-ScaleSetMaxCapacity"); stated != "" {
		capacity, err := strconv.ParseUint(stated, 10, 31)
		if err != nil {
			return s.mistake(c, http.StatusBadRequest, "X-ScaleSetMaxCapacity must be a 32-bit count")
		}
		set.capacity = int(capacity)
		s.fill(set)
	}

	ctx, cancel := context.WithTimeout(c.Context(), s.cfg.PollHold)
	defer cancel()
	open.polls++
	defer func() { open.polls-- }()
	// A message comes again until it is acknowledged. A cursor that is past it, as
	// one kept from a deleted set may be, hides it.
	if !s.await(ctx, &set.changed, func() bool { return set.session != open || set.nextMessage() != nil && set.message.id >= cursor }) {
		return reply{status: http.StatusAccepted}
	}
	if refusal, alive := s.checkSession(open); !alive {
		return refusal
	}
	return replyOK(object{
		"messageId": set.message.id, "messageType": "RunnerScaleSetJobMessages", "body": set.message.body, "statistics": set.statistics(),
	})
}

func (set *scaleSet) nextMessage() *message {
	if n := min(len(set.items), maxItemsInMessage); set.message == nil && n > 0 {
		set.lastMessageID++
		set.message = &message{id: set.lastMessageID, body: string(encode(set.items[:n]))}
		set.items = set.items[n:]
	}
	return set.message
}

func (s *Server) deleteMessage(c *call, open *session) reply {
	if set := open.set; set.message != nil && set.message.id == c.id("id") {
		set.message = nil
		set.changed.wake()
	}
	return reply{status: http.StatusNoContent}
}
