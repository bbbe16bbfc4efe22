package githubtest

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/golang-jwt/jwt/v4"
)

// The broker is what the listener of GitHub's runner calls: for a token, a session and messages.
const brokerPath = servicesPath + "broker/"

// serviceOwner names the Actions service. The runner accepts no other.
const serviceOwner = "a85b8835-c1a1-4aac-ae97-1c3d0ba72dbd"

// brokerSession is a listener's connection. It outlasts the runner's registration,
// since a listener polls until it exits.
type brokerSession struct {
	runner      *runner
	polls       int // held now
	lastMessage int64
	// leaving says that the listener hung up in its job and has not polled since, as after a signal.
	leaving bool
	// Messages are not acknowledged, so each is sent once.
	offered, cancelled *job
}

func (s *Server) routeBroker() {
	const broker = brokerPath + "{id}/"
	s.services.Handle("GET "+runnerPath+"_apis/connectionData", s.serve(func(*call) reply {
		return replyOK(object{"instanceId": newUUID(), "locationServiceData": object{"serviceOwner": serviceOwner}})
	}))
	s.services.Handle("POST "+broker+"token", s.serve(s.issueRunnerToken))
	s.services.Handle("POST "+broker+"session", s.serve(s.openBrokerSession))
	s.services.Handle("GET "+broker+"message", s.serve(s.inBrokerSession(s.pollBroker)))
	s.services.Handle("DELETE "+broker+"session", s.serve(s.inBrokerSession(s.closeBrokerSession)))
}

func brokerError(status int, kind, format string, args ...any) reply {
	return reply{status: status, body: object{
		"source": "actions-broker-listener", "errorKind": kind, "statusCode": status, "errorMessage": fmt.Sprintf(format, args...),
	}}
}

func oauthError(code, description string) reply {
	return reply{status: http.StatusBadRequest, body: object{"error": code, "error_description": description}}
}

// challenge makes the runner fetch a token.
func challenge(c *call) reply {
	c.answer.Set("WWW-Authenticate", "Bearer")
	return reply{status: http.StatusUnauthorized}
}

func (s *Server) issueRunnerToken(c *call) reply {
	form, _ := url.ParseQuery(string(c.body))
	var claims jwt.RegisteredClaims
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256", "PS256"}), jwt.WithoutClaimsValidation())
	_, err := parser.ParseWithClaims(form.Get("client_assertion"), &claims, func(*jwt.Token) (any, error) { return runnerKey().Public(), nil })
	r := s.runners[c.id("id")]
	switch {
	case err != nil || r == nil || claims.Subject != r.key || claims.NotBefore == nil:
		return oauthError("invalid_client", "The registration was not found.")
	case s.now().Sub(claims.NotBefore.Time).Abs() > maxClockSkew:
		return oauthError("invalid_grant", skewMessage)
	}
	return replyOK(object{"access_token": r.key, "token_type": "JWT", "expires_in": int(time.Hour.Seconds())})
}

func (s *Server) openBrokerSession(c *call) reply {
	r := s.runners[c.id("id")]
	switch {
	case r == nil || r.key != c.bearer("Bearer"):
		return challenge(c)
	case r.online || r.job != nil:
		return reply{status: http.StatusConflict}
	}
	s.brokerSessions[r.id] = &brokerSession{runner: r}
	r.online = true
	s.expectCall(r)
	return replyOK(object{"sessionId": newUUID()})
}

func (s *Server) inBrokerSession(next func(*call, *brokerSession) reply) handler {
	return func(c *call) reply {
		session := s.brokerSessions[c.id("id")]
		if session == nil || session.runner.key != c.bearer("Bearer") {
			return challenge(c)
		}
		return next(c, session)
	}
}

func (s *Server) closeBrokerSession(_ *call, session *brokerSession) reply {
	delete(s.brokerSessions, session.runner.id)
	s.disconnect(session.runner)
	return reply{status: http.StatusOK}
}

// pollBroker holds a call until there is a message. The listener hangs up when its
// job begins and ends, so only a long silence takes it offline.
func (s *Server) pollBroker(c *call, session *brokerSession) reply {
	r := session.runner
	if version := c.query("runnerVersion"); s.retired[version] && r.job == nil {
		return brokerError(http.StatusForbidden, "RunnerVersionTooOld", outdatedFormat, version)
	}
	if s.runners[r.id] != nil && r.job == nil {
		r.online = true
		s.findJob(r)
	}
	r.stopSilence()
	session.polls, session.leaving = session.polls+1, false
	defer func() {
		if session.polls--; session.polls == 0 && r.online {
			session.leaving = c.Context().Err() != nil && c.query("status") == "Busy"
			s.expectCall(r)
		}
	}()

	ctx, cancel := context.WithTimeout(c.Context(), s.cfg.PollHold)
	defer cancel()
	answer := reply{status: http.StatusAccepted}
	s.await(ctx, &r.changed, func() bool {
		switch j := r.job; {
		case s.runners[r.id] == nil && (session.offered == nil || session.offered.runner != r):
			// One that ran its job is about to exit by itself, and is not told.
			answer = brokerError(http.StatusNotFound, "RunnerNotFound", notFoundMessage)
		case j == nil:
			return false
		case j.Status == statusQueued && session.offered != j:
			session.offered = j
			answer = session.send("RunnerJobRequest", object{"runner_request_id": j.guid, "run_service_url": j.serviceURL()})
		case j.verdict == conclusionCancelled && session.cancelled != j && c.query("status") == "Busy":
			// An earlier poll is one that the listener is about to drop.
			session.cancelled = j
			answer = session.send("JobCancellation", object{"jobId": j.guid, "timeout": "00:05:00"})
		default:
			return false
		}
		return true
	})
	return answer
}

func (b *brokerSession) send(kind string, body object) reply {
	b.lastMessage++
	return replyOK(object{"messageId": b.lastMessage, "messageType": kind, "body": string(encode(body))})
}

// What the broker says, and the runner prints.
const (
	outdatedFormat  = "Runner version v%s is deprecated and cannot receive messages."
	notFoundMessage = "Runner not found"
	skewMessage     = "The token is not valid now. Current server time is over five minutes off"
)

// serviceURL is the root of the run service's routes for a job that has a runner.
func (j *job) serviceURL() string {
	return j.runner.origin + runServicePath + strconv.FormatInt(j.ID, 10) + "/"
}
