package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/runnerkit/runnerkit/internal/redact"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	// notableSkew is the least offset between two clocks that an error mentions.
	notableSkew = 30 * time.Second
	// dateNoise is the offset that a Date header's rounding and a slow answer can explain.
	dateNoise  = 5 * time.Second
	maxMessage = 500
)

// StatusError explains a response that the caller did not want, naming the URL
// and the request's ID. message is the service's own word on it, or empty. The
// caller may change the result, to add a hint. Its kind follows the status:
//
//	401, 403              ErrUnauthorized
//	404, 410              ErrNotFound
//	409, 423              ErrBusy
//	any other 4xx but 408 ErrInvalid
//	the rest              ErrTemporary
func StatusError(resp *http.Response, message string) *runner.Error {
	text := describeResponse(resp)
	_, token, _ := strings.Cut(resp.Request.Header.Get("Authorization"), " ")
	if message = Clean(redact.New(token).String(message)); message != "" {
		text += ": " + message
	}
	failure := &runner.Error{Kind: kindOf(resp.StatusCode)}
	if skew := Skew(resp); resp.StatusCode == http.StatusUnauthorized && skew.Abs() >= notableSkew {
		direction := "ahead of"
		if skew < 0 {
			direction = "behind"
		}
		text += fmt.Sprintf("; this host's clock is %s %s the server's", skew.Abs().Round(time.Second), direction)
		if callOf(resp.Request).Signed {
			failure.Cause = runner.CauseClockSkew
		}
	}
	if resp.StatusCode == http.StatusServiceUnavailable {
		failure.RetryAt = RetryAfter(resp)
	}
	failure.Err = errors.New(text)
	return failure
}

func kindOf(status int) error {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return runner.ErrUnauthorized
	case http.StatusNotFound, http.StatusGone:
		return runner.ErrNotFound
	case http.StatusConflict, http.StatusLocked:
		return runner.ErrBusy
	case http.StatusTooManyRequests:
		return runner.ErrRateLimited
	}
	if status/100 == 4 && status != http.StatusRequestTimeout {
		return runner.ErrInvalid
	}
	return runner.ErrTemporary
}

// Clean makes a service's text fit for an error: one short line, with no control characters.
func Clean(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	if len(text) > maxMessage {
		text = text[:maxMessage] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// Unwrap returns the [*runner.Error] in err, without what an [http.Client] or a
// vendor's library put round it, or err itself if it has none. That wrapping
// repeats the URL, with a query that may be secret.
func Unwrap(err error) error {
	if explained, ok := errors.AsType[*runner.Error](err); ok {
		return explained
	}
	return err
}

// Skew returns how far this host's clock is ahead of the one that has just dated
// resp. It is zero if there is no date, or if the clocks agree within seconds.
func Skew(resp *http.Response) time.Duration {
	date, err := http.ParseTime(resp.Header.Get("Date"))
	if skew := time.Since(date); err == nil && skew.Abs() > dateNoise {
		// The date was rounded down to a second.
		return skew.Truncate(time.Second)
	}
	return 0
}

// LocalTime converts a time by the clock of resp's server to this host's.
func LocalTime(resp *http.Response, remote time.Time) time.Time { return remote.Add(Skew(resp)) }

// describe leaves out the query, in which a service may put a signature.
func describe(req *http.Request) string {
	return req.Method + " " + req.URL.Scheme + "://" + req.URL.Host + req.URL.EscapedPath()
}

func describeResponse(resp *http.Response) string {
	text := strings.TrimSpace(fmt.Sprintf("%s: %d %s", describe(resp.Request), resp.StatusCode, http.StatusText(resp.StatusCode)))
	var ids []string
	for _, header := range []string{"X-GitHub-Request-Id", "ActivityId", "X-Request-Id"} {
		if id := Clean(resp.Header.Get(header)); id != "" {
			ids = append(ids, id)
		}
	}
	if len(ids) > 0 {
		text += " (request " + strings.Join(ids, ", ") + ")"
	}
	return text
}

func networkError(req *http.Request, err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	failure := &runner.Error{Kind: runner.ErrTemporary, Cause: runner.CauseUnreachable}
	invalid, _ := errors.AsType[x509.CertificateInvalidError](err)
	unknown, _ := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case unknown.Cert != nil:
		failure.Cause = runner.CauseTLSTrust
		err = fmt.Errorf("the certificate of %s is from the untrusted issuer %q: %w", req.URL.Hostname(), unknown.Cert.Issuer, err)
	case invalid.Cert != nil && invalid.Reason == x509.Expired && time.Now().Before(invalid.Cert.NotBefore):
		failure.Cause = runner.CauseClockSkew
		err = fmt.Errorf("the certificate of %s is not valid yet, so this host's clock may be behind: %w", req.URL.Hostname(), err)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		failure.Cause = runner.CauseTLSTrust
		failure.Hint = "Check the server's certificate: its names, its dates, and that its issuer is among the CA certificates."
	case errors.Is(err, context.DeadlineExceeded):
		failure.Cause = runner.CauseTimedOut
	}
	failure.Err = fmt.Errorf("%s: %w", describe(req), err)
	return failure
}
