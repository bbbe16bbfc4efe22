package server

import (
	"bufio"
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
	kept := keptTail(s.manager.Status(), name, int(tail))
	if errors.Is(err, runner.ErrNotFound) {
		if log = kept; log == nil {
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
	if _, err := io.Copy(out, orKept(log, kept)); err != nil {
		panic(http.ErrAbortHandler) // Only a broken stream tells the caller that there was more.
	}
	out.extend()
}

// orKept returns kept in place of a log that is empty, as that of a failed runner is during its removal.
func orKept(log, kept io.Reader) io.Reader {
	live := bufio.NewReader(log)
	if _, err := live.Peek(1); errors.Is(err, io.EOF) && kept != nil {
		return kept
	}
	return live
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
