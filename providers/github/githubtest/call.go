package githubtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

const (
	maxBody     = 1 << 20
	maxMistakes = 100
	// byteOrderMark begins the answers of the Actions service.
	byteOrderMark = "\ufeff"
)

// call is a request being served, with the server's lock held.
type call struct {
	*http.Request
	body       []byte
	answer     http.Header
	scope      *scope
	credential *credential
}

type handler func(*call) reply

// reply is an answer whose body, if it has one, is sent as JSON.
type reply struct {
	status int
	body   any
	prefix string
}

// object is a JSON object that is only ever written.
type object = map[string]any

func replyOK(body any) reply { return reply{status: http.StatusOK, body: body} }

func (r reply) write(w http.ResponseWriter) {
	if r.body == nil {
		w.WriteHeader(r.status)
		return
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.prefix)
	_, _ = w.Write(encode(r.body))
}

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only this package's own values are encoded.
	}
	return data
}

func (s *Server) serve(h handler) http.HandlerFunc { return s.serveUpTo(maxBody, h) }

func (s *Server) serveUpTo(limit int64, h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer := restError(http.StatusRequestEntityTooLarge, "The body is too large or incomplete")
		if body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit)); err == nil {
			s.update(func() { answer = h(&call{Request: r, body: body, answer: w.Header()}) })
		}
		w.Header().Set("Date", s.now().Format(http.TimeFormat))
		answer.write(w)
	}
}

// bearer returns the call's token if its scheme is one of those given.
func (c *call) bearer(schemes ...string) string {
	scheme, token, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	for _, accepted := range schemes {
		if strings.EqualFold(scheme, accepted) {
			return token
		}
	}
	return ""
}

// id returns a number in the path, or 0, which nothing has.
func (c *call) id(name string) int64 {
	id, _ := strconv.ParseInt(c.PathValue(name), 10, 64)
	return id
}

func (c *call) query(name string) string { return c.URL.Query().Get(name) }

func (c *call) decode(into any) bool { return json.Unmarshal(c.body, into) == nil }

func restError(status int, message string) reply {
	return reply{status: status, body: object{
		"message": message, "documentation_url": "https://docs.github.com/rest", "status": strconv.Itoa(status),
	}}
}

func notFound() reply { return restError(http.StatusNotFound, "Not Found") }

// exception is an error of the Actions service.
func exception(status int, name, format string, args ...any) reply {
	const assembly = "GitHub.Actions.Runtime.WebApi"
	return reply{status: status, body: object{
		"typeName": assembly + "." + name + ", " + assembly, "message": fmt.Sprintf(format, args...),
	}}
}

func errorFor(r *http.Request, status int, message string) reply {
	if strings.HasPrefix(r.URL.Path, servicesPath) {
		return exception(status, "ServiceException", "%s", message)
	}
	return restError(status, message)
}

func writeFault(w http.ResponseWriter, r *http.Request, status int) {
	errorFor(r, status, http.StatusText(status)).write(w)
}

// mistake refuses a call that no correct client makes, and records it.
func (s *Server) mistake(c *call, status int, message string) reply {
	if len(s.tally.Mistakes) < maxMistakes {
		s.tally.Mistakes = append(s.tally.Mistakes, fmt.Sprintf("%s %s%s: %s", c.Method, c.Host, c.URL.Path, message))
	}
	return errorFor(c.Request, status, message)
}
