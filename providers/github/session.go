package github

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// callTimeout bounds the calls of a listener, for which the Manager sets no deadline.
	callTimeout = time.Minute
	// pollTimeout is well above the 50 seconds for which GitHub holds a poll.
	pollTimeout = 90 * time.Second
	// closeTimeout is how long a shutdown waits to leave no session behind.
	closeTimeout = 10 * time.Second

	causeSessionConflict runner.Cause = "session_conflict"
)

// errBrokenSession is the mark of an answer after which a session must be opened anew.
var errBrokenSession = errors.New("the message session is broken")

func broken(err error) error {
	return &runner.Error{Kind: runner.ErrTemporary, Err: brokenError{err}}
}

type brokenError struct{ error }

func (brokenError) Is(target error) bool { return target == errBrokenSession }

// session is the right to read a scale set's message queue. A set has at most
// one. It is not safe for concurrent use.
type session struct {
	service *service
	setID   int64
	remote  remoteSession
	// cursor is the last message that was acknowledged.
	cursor int64
}

type remoteSession struct {
	SessionID               string
	MessageQueueURL         string
	MessageQueueAccessToken string
	Statistics              *statistics
}

func openSession(ctx context.Context, service *service, setID int64, owner runner.Owner) (*session, error) {
	// Cut off halfway, the call would leave a session that nobody can close.
	lingering, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if timers.Sleep(lingering, closeTimeout) {
			cancel()
		}
	})()

	s := &session{service: service, setID: setID}
	body := struct {
		OwnerName string `json:"ownerName"`
	}{userAgent + "-" + owner.ID()}
	err := service.do(lingering, request{
		operation: "open_session", method: http.MethodPost, path: setPath(setID) + "/sessions", body: body, result: &s.remote,
	})
	switch {
	case statusOf(err) == http.StatusConflict:
		hint := "Stop the other listener of this scale set, such as ARC's."
		if strings.Contains(refusalOf(err).message, userAgent+"-") {
			hint = "Another Manager or pool listens to this scale set: drain or stop it."
		}
		hint += " After a crash, wait: GitHub ends the old session."
		return nil, &runner.Error{Kind: runner.ErrBusy, Cause: causeSessionConflict, Hint: hint, Err: err}
	case err != nil:
		return nil, err
	case s.remote.SessionID == "":
		return nil, incomplete("open_session", "session")
	}
	return s, nil
}

func (s *session) path() string {
	return setPath(s.setID) + "/sessions/" + url.PathEscape(s.remote.SessionID)
}

// close works even if ctx has ended. A session that is already gone is no error.
func (s *session) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	gone := []int{http.StatusBadRequest, http.StatusNotFound}
	err := s.service.do(ctx, request{operation: "close_session", method: http.MethodDelete, path: s.path(), expect: gone})
	if status := statusOf(err); status == gone[0] || status == gone[1] {
		return nil
	}
	return err
}

// authorized calls use, and once more with a new queue token if that was refused.
func (s *session) authorized(ctx context.Context, timeout time.Duration, use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := use(ctx)
	if statusOf(err) != http.StatusUnauthorized {
		return err
	}
	var renewed remoteSession
	if err := s.service.do(ctx, request{operation: "renew_session", method: http.MethodPatch, path: s.path(), result: &renewed}); err != nil {
		return err
	}
	if renewed.SessionID == "" {
		return broken(incomplete("renew_session", "session"))
	}
	s.remote = renewed
	return use(ctx)
}

func (s *session) send(ctx context.Context, timeout time.Duration, r request) (resp *http.Response, err error) {
	r.expect = append(r.expect, http.StatusUnauthorized)
	err = s.authorized(ctx, timeout, func(ctx context.Context) error {
		queue := s.service.address(s.remote.MessageQueueURL)
		if queue == nil {
			return broken(incomplete("open_session", "secure address of a message queue"))
		}
		resp, err = s.service.send(ctx, queue, s.remote.MessageQueueAccessToken, r)
		return err
	})
	return resp, err
}

// poll waits for a message, and returns nil if none came. capacity is the most runners that the set can have.
func (s *session) poll(ctx context.Context, capacity int) (*message, error) {
	r := request{operation: "poll_messages", method: http.MethodGet, header: http.Header{}}
	r.header.Set("Accept", "application/json; api-version="+apiVersion)
	r.header.Set("X-ScaleSetMaxCapacity", strconv.Itoa(capacity))
	if s.cursor > 0 {
		r.query = url.Values{"lastMessageId": {strconv.FormatInt(s.cursor, 10)}}
	}
	resp, err := s.send(ctx, pollTimeout, r)
	if err != nil || resp.StatusCode != http.StatusOK {
		return nil, err
	}
	m, err := parseMessage(readBody(resp))
	if err != nil {
		return nil, broken(unusable(resp, err.Error()))
	}
	return &m, nil
}

func (s *session) acknowledge(ctx context.Context, id int64) error {
	_, err := s.send(ctx, callTimeout, request{operation: "acknowledge_message", method: http.MethodDelete, path: strconv.FormatInt(id, 10)})
	if err == nil {
		s.cursor = id
	}
	return err
}

// acquire claims jobs that were offered, and returns how many it won.
func (s *session) acquire(ctx context.Context, requests []int64) (int, error) {
	var won struct{ Value []int64 }
	err := s.authorized(ctx, callTimeout, func(ctx context.Context) error {
		return s.service.do(ctx, request{
			operation: "acquire_jobs", method: http.MethodPost, path: setPath(s.setID) + "/acquirejobs",
			token: s.remote.MessageQueueAccessToken, body: requests, result: &won, expect: []int{http.StatusUnauthorized},
		})
	})
	return len(won.Value), err
}

// offers returns the jobs that are on offer now.
func (s *session) offers(ctx context.Context) ([]item, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var list struct{ Value []item }
	err := s.service.do(ctx, request{operation: "list_offers", method: http.MethodGet, path: setPath(s.setID) + "/acquirablejobs", result: &list})
	return list.Value, err
}
