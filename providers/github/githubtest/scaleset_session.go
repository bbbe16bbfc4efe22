package githubtest

import (
	"net/http"
	"time"
)

// session is a listener's claim on a scale set's message queue.
type session struct {
	id, owner string
	set       *scaleSet
	polls     int // in flight
	lastUsed  time.Time
}

// ExpireSessions ends every message session, as GitHub may at any time.
func (s *Server) ExpireSessions() {
	s.update(func() {
		for _, set := range s.sets {
			set.closeSession()
		}
	})
}

func (set *scaleSet) closeSession() {
	set.session = nil
	set.changed.wake()
}

func (s *Server) liveSession(set *scaleSet) *session {
	if open := set.session; open != nil && open.polls == 0 && time.Since(open.lastUsed) >= s.cfg.SessionTimeout {
		set.session = nil
	}
	return set.session
}

func sessionExpired() reply {
	return exception(http.StatusBadRequest, "RunnerScaleSetSessionExpiredException", "The runner scale set session has expired.")
}

func (s *Server) createSession(c *call, set *scaleSet) reply {
	var request struct {
		Owner string `json:"ownerName"`
	}
	if !c.decode(&request) || request.Owner == "" {
		return s.mistake(c, http.StatusBadRequest, "A session needs an ownerName")
	}
	if open := s.liveSession(set); open != nil {
		return exception(http.StatusConflict, "RunnerScaleSetSessionConflictException",
			"The runner scale set %s already has an active session for owner %s.", set.name, open.owner)
	}
	set.session = &session{id: newUUID(), owner: request.Owner, set: set}
	return s.renew(c, set.session)
}

func (s *Server) refreshSession(c *call, set *scaleSet) reply {
	open := s.liveSession(set)
	if open == nil || open.id != c.PathValue("session") {
		return sessionExpired()
	}
	return s.renew(c, open)
}

func (s *Server) renew(c *call, open *session) reply {
	open.lastUsed = time.Now()
	token, _ := s.issue(credential{kind: queueToken, scope: c.scope, session: open})
	return replyOK(object{
		"sessionId": open.id, "ownerName": open.owner, "runnerScaleSet": s.setJSON(open.set), "statistics": open.set.statistics(),
		"messageQueueUrl": serviceOrigin(c) + queuePath + "?sessionId=" + open.id, "messageQueueAccessToken": token,
	})
}

func (s *Server) deleteSession(c *call, set *scaleSet) reply {
	if set.session != nil && set.session.id == c.PathValue("session") {
		set.closeSession()
	}
	return reply{status: http.StatusNoContent}
}

// checkSession refuses a session that has ended, or whose scale set has.
func (s *Server) checkSession(claimed *session) (refusal reply, alive bool) {
	if s.findSet(claimed.set.scope, claimed.set.id) == nil {
		return setNotFound(claimed.set.id), false
	}
	return sessionExpired(), s.liveSession(claimed.set) == claimed
}

// inQueue admits calls that carry the queue token of a live session.
func (s *Server) inQueue(next func(*call, *session) reply) handler {
	return func(c *call) reply {
		if !s.authenticate(c, c.bearer("Bearer"), queueToken) {
			return unauthorized()
		}
		open := c.credential.session
		if c.query("sessionId") != open.id {
			return s.mistake(c, http.StatusBadRequest, "The query of messageQueueUrl must be kept")
		}
		if refusal, alive := s.checkSession(open); !alive {
			return refusal
		}
		defer func() { open.lastUsed = time.Now() }()
		return next(c, open)
	}
}
