package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/runner"
)

// refuse answers with the Manager's error about the request's pool.
func refuse(w http.ResponseWriter, r *http.Request, manager *runner.Manager, err error) {
	code := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, runner.ErrNotFound):
		code, err = http.StatusNotFound, api.NoSuchPool(manager.Status(), r.PathValue("pool"))
	case errors.Is(err, runner.ErrBusy):
		code = http.StatusConflict
	case errors.Is(err, runner.ErrInvalid):
		code = http.StatusBadRequest
	case errors.Is(err, runner.ErrStandby):
		err = fmt.Errorf("%w: ask the daemon that has the lead", err)
	}
	respond(w, code, api.Refusal{Error: err.Error()})
}

func respond(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // Only a caller that has left makes it fail.
}
