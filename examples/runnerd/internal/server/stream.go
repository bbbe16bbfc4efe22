package server

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
)

// streamWriter gives each write a deadline of its own, so that a stream may last.
type streamWriter struct {
	http.ResponseWriter
	patience time.Duration
}

func (s streamWriter) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s streamWriter) WriteHeader(code int) {
	s.extend()
	s.ResponseWriter.WriteHeader(code)
}

func (s streamWriter) Write(p []byte) (int, error) {
	s.extend()
	n, err := s.ResponseWriter.Write(p)
	_ = http.NewResponseController(s.ResponseWriter).Flush() // The next write shows a caller that has left.
	return n, err
}

func (s streamWriter) extend() {
	_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now().Add(s.patience)) // A recorder has none.
}

// stream is an answer that lasts as long as its job.
type stream struct{ w http.ResponseWriter }

// send bounds each write, and not the silence between two.
func (s stream) send(frames ...api.Frame) error {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(streamPatience))
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // The next write would show the fault.
	for _, f := range frames {
		if err := json.NewEncoder(s.w).Encode(f); err != nil {
			return err
		}
	}
	return control.Flush()
}

func (s stream) Write(output []byte) (int, error) {
	return len(output), s.send(api.Frame{Output: output})
}
