package githubtest

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// The run service is what GitHub's runner calls for one job: to acquire, renew and
// complete it, and to upload its log.
const runServicePath = servicesPath + "run/"

const (
	jobLockTime = 10 * time.Minute
	// The runner uploads a log in blocks of about 2 MiB.
	maxLogBlock = 8 << 20
	maxLog      = 64 << 20
	// shutdownNotice is in the report of a job whose runner was signalled.
	shutdownNotice = "The runner has received a shutdown signal"
)

func (s *Server) routeRunService() {
	route := func(method, path string, h func(*call, *job) reply) {
		s.services.Handle(method+" "+runServicePath+"{job}/"+path, s.serveUpTo(maxLogBlock, s.inJob(h)))
	}
	route("POST", "acquirejob", s.acquireJob)
	route("POST", "renewjob", s.renewJob)
	route("POST", "completejob", s.completeJob)
	route("POST", "twirp/{service}/{method}", s.reportResults)
	route("PUT", "logs/{kind}", s.uploadLog)
	route("GET", "verdict", s.awaitVerdict)
}

// inJob admits the runner that has the job, by its own token or the job's. A signed URL holds the latter.
func (s *Server) inJob(next func(*call, *job) reply) handler {
	return func(c *call) reply {
		j := s.jobs[c.id("job")]
		if j == nil || j.runner == nil {
			return jobNotFound()
		}
		if token := c.bearer("Bearer"); token != j.runner.key && (j.token == "" || token != j.token && c.query("sig") != j.token) {
			return challenge(c)
		}
		return next(c, j)
	}
}

func jobNotFound() reply {
	return reply{status: http.StatusNotFound, body: object{
		"source": "actions-run-service", "statusCode": http.StatusNotFound, "errorMessage": "Job not found",
	}}
}

func (s *Server) acquireJob(_ *call, j *job) reply {
	if j.Status != statusQueued {
		return jobNotFound()
	}
	// The runner parses the token. Signing fails only for a key of another type.
	j.token, _ = jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{Subject: j.guid}).SignedString([]byte(j.runner.key))
	message := j.message()
	s.start(j)
	return replyOK(message)
}

func (s *Server) renewJob(_ *call, j *job) reply {
	if j.Status != statusInProgress {
		return jobNotFound()
	}
	return replyOK(object{"lockedUntil": s.now().Add(jobLockTime).Format(time.RFC3339)})
}

func (s *Server) completeJob(c *call, j *job) reply {
	var request struct {
		Conclusion string `json:"conclusion"`
		// Steps is missing if the listener reports for a worker that died.
		Steps []struct{} `json:"stepResults"`
	}
	if !c.decode(&request) {
		return s.mistake(c, http.StatusBadRequest, "The job's result is malformed")
	}
	conclusion := conclusionFailure
	switch strings.ToLower(request.Conclusion) {
	case "succeeded", "succeededwithissues":
		conclusion = conclusionSuccess
	case "canceled":
		conclusion = conclusionCancelled
	}
	// A step that the signal reaches first merely fails, and then only the listener shows the signal.
	session := s.brokerSessions[j.runner.id]
	signalled := bytes.Contains(c.body, []byte(shutdownNotice)) || conclusion != conclusionSuccess && (session == nil || session.leaving)
	switch {
	case j.Status != statusInProgress || j.Killed:
		return jobNotFound()
	case len(request.Steps) == 0, signalled:
		s.kill(j)
		s.complete(j, conclusion)
	default:
		s.report(j, conclusion)
	}
	return reply{status: http.StatusOK}
}

// reportResults has one answer for every method of the results service.
func (s *Server) reportResults(c *call, j *job) reply {
	kind := "other"
	if c.PathValue("method") == "GetJobLogsSignedBlobURL" {
		kind = "job"
	}
	signed := j.serviceURL() + "logs/" + kind + "?sig=" + j.token
	return replyOK(object{"ok": true, "logs_url": signed, "summary_url": signed, "diag_logs_url": signed, "blob_storage_type": "BLOB_STORAGE_TYPE_AZURE"})
}

// uploadLog answers as Azure's blob storage. It keeps the job's own log, which holds those of its steps.
func (s *Server) uploadLog(c *call, j *job) reply {
	c.answer.Set("ETag", `"0"`)
	c.answer.Set("Last-Modified", s.now().Format(http.TimeFormat))
	if c.query("comp") == "seal" {
		return reply{status: http.StatusOK}
	}
	if c.PathValue("kind") == "job" {
		block := strings.TrimPrefix(string(c.body), byteOrderMark)
		j.Log += block[:min(len(block), maxLog-len(j.Log))]
	}
	return reply{status: http.StatusCreated}
}

// awaitVerdict is no route of GitHub's. A job's last step calls it, and so lasts until the job's time is up.
func (s *Server) awaitVerdict(c *call, j *job) reply {
	decided := func() bool { return j.verdict == conclusionSuccess || j.verdict == conclusionFailure }
	if !s.await(c.Context(), &j.runner.changed, decided) {
		return reply{status: http.StatusServiceUnavailable}
	}
	return reply{status: http.StatusOK}
}
