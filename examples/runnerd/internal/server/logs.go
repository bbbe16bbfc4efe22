package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
)

func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) {
	name, query := r.PathValue("runner"), r.URL.Query()
	tail, err := strconv.ParseUint("0"+query.Get("tail"), 10, 31)
	if err != nil {
		respond(w, http.StatusBadRequest, api.Refusal{Error: "tail is not a number of lines"})
		return
	}
	follow, _ := strconv.ParseBool(query.Get("follow")) // Absent means false.
	log, err := s.manager.RunnerLog(r.Context(), name, runner.LogOptions{Tail: int(tail), Follow: follow})
	if errors.Is(err, runner.ErrNotFound) {
		if log = keptTail(s.manager.Status(), name, int(tail)); log == nil {
			respond(w, http.StatusNotFound, api.Refusal{Error: fmt.Sprintf("runner %q has no log, or is gone: runnerd status --json lists the runners", name)})
			return
		}
	} else if err != nil {
		refuse(w, r, s.manager, err)
		return
	}
	defer log.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := streamWriter{w, writeTimeout}
	_, _ = out.Write(nil) // The caller hears at once, though a followed runner may be silent.
	copied, err := io.Copy(out, log)
	if copied == 0 && err == nil { // A failed runner's log is empty during its removal.
		if kept := keptTail(s.manager.Status(), name, int(tail)); kept != nil {
			_, err = io.Copy(out, kept)
		}
	}
	if err != nil {
		panic(http.ErrAbortHandler) // Only a broken stream tells the caller that there was more.
	}
	out.extend()
}

// keptTail returns the last lines of a runner that failed, or nil.
func keptTail(status runner.Status, name string, tail int) io.ReadCloser {
	for _, pool := range status.Pools {
		for _, failure := range pool.Failures {
			if lines := failure.LogTail; failure.Runner == name && len(lines) > 0 {
				if tail > 0 {
					lines = lines[max(0, len(lines)-tail):]
				}
				return io.NopCloser(strings.NewReader(strings.Join(lines, "\n") + "\n"))
			}
		}
	}
	return nil
}
