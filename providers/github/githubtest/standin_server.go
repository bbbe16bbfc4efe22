package githubtest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// A stand-in makes these calls, in order. It is online from connect until it hangs
// up on a held call, or leaves too long between two calls.
const (
	callConnect = "connect"
	callListen  = "listen" // held until a job is handed over
	callWork    = "work"   // starts the job, and is held until its end is decided
	callReport  = "report"

	silenceTimeout = time.Minute
	maxClockSkew   = 5 * time.Minute
)

// Refusals of a stand-in's calls.
const (
	refusedGone     = http.StatusNotFound
	refusedConflict = http.StatusConflict
	refusedClock    = http.StatusUnauthorized
	refusedVersion  = http.StatusForbidden
)

// standInCall is the body of each call of a stand-in.
type standInCall struct {
	Version    string
	Clock      time.Time
	Conclusion string
}

// standInAnswer is the body of each success.
type standInAnswer struct {
	Job     Job
	Verdict string
}

// identity is what a just-in-time config tells a stand-in.
type identity struct{ id, server, key string }

func parseJITConfig(encoded string) (identity, error) {
	var (
		files    map[string][]byte
		settings struct {
			ID     string `json:"AgentId"`
			Server string `json:"ServerUrl"`
		}
		secret keyFile
	)
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return identity{}, err
	}
	if json.Unmarshal(data, &files) != nil || json.Unmarshal(files[".runner"], &settings) != nil ||
		json.Unmarshal(files[".credentials_rsaparams"], &secret) != nil || secret.StandInKey == "" {
		return identity{}, errors.New("the config was not made by githubtest")
	}
	return identity{id: settings.ID, server: settings.Server, key: secret.StandInKey}, nil
}

type standInHandler func(*call, *runner, standInCall) reply

func (s *Server) routeStandIns() {
	for name, h := range map[string]standInHandler{
		callConnect: s.standInConnect,
		callListen:  s.connected(s.standInListen),
		callWork:    s.connected(s.standInWork),
		callReport:  s.connected(s.standInReport),
	} {
		s.services.Handle("POST "+runnerPath+"{id}/"+name, s.serve(func(c *call) reply {
			var request standInCall
			r := s.runners[c.id("id")]
			if r == nil || r.key != c.bearer("Bearer") || !c.decode(&request) {
				return reply{status: refusedGone}
			}
			return h(c, r, request)
		}))
	}
}

func (s *Server) standInConnect(_ *call, r *runner, request standInCall) reply {
	switch {
	case s.now().Sub(request.Clock).Abs() > maxClockSkew:
		return reply{status: refusedClock}
	case r.online || r.job != nil:
		return reply{status: refusedConflict}
	}
	r.online = true
	s.expectCall(r)
	return replyOK(standInAnswer{})
}

// connected admits the calls of a runner that is online. Any answer but a success disconnects it.
func (s *Server) connected(next standInHandler) standInHandler {
	return func(c *call, r *runner, request standInCall) reply {
		if !r.online {
			return reply{status: refusedGone}
		}
		r.stopSilence()
		answer := next(c, r, request)
		if answer.status != http.StatusOK {
			s.disconnect(r)
		} else if r.online {
			s.expectCall(r)
		}
		return answer
	}
}

func (s *Server) expectCall(r *runner) {
	var timer *time.Timer
	timer = s.after(silenceTimeout, func() {
		if r.silence == timer {
			s.disconnect(r)
		}
	})
	r.silence = timer
}

func (s *Server) standInListen(c *call, r *runner, request standInCall) reply {
	if s.retired[request.Version] {
		return reply{status: refusedVersion}
	}
	if r.job == nil {
		s.findJob(r)
	}
	if !s.await(c.Context(), &r.changed, func() bool { return !r.online || r.job != nil }) || !r.online {
		return reply{status: refusedGone}
	}
	return replyOK(standInAnswer{Job: r.job.Job})
}

func (s *Server) standInWork(c *call, r *runner, _ standInCall) reply {
	j := r.job
	if j == nil || j.Status != statusQueued {
		return reply{status: refusedGone}
	}
	s.start(j)
	if !s.await(c.Context(), &r.changed, func() bool { return !r.online || j.verdict != "" }) || !r.online {
		return reply{status: refusedGone}
	}
	return replyOK(standInAnswer{Verdict: j.verdict})
}

// standInReport ends a job. With no conclusion, the runner was signalled or lost its worker.
func (s *Server) standInReport(_ *call, r *runner, request standInCall) reply {
	j := r.job
	switch {
	case j == nil:
		return reply{status: refusedGone}
	case j.Status == statusQueued:
		s.start(j) // The signal overtook the call that would have.
	}
	if request.Conclusion == "" {
		s.kill(j)
		s.complete(j, conclusionFailure)
	} else {
		s.report(j, request.Conclusion)
	}
	return replyOK(standInAnswer{})
}
