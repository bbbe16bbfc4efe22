package transport

import (
	"errors"
	"io"
	"net/http"
)

// ReadWebhook returns the body of a POST of at most limit bytes. If the request
// is anything else, it sends the refusal and returns false.
func ReadWebhook(w http.ResponseWriter, req *http.Request, limit int64) (body []byte, ok bool) {
	if req.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "a webhook is a POST", http.StatusMethodNotAllowed)
		return nil, false
	}
	var err error = &http.MaxBytesError{Limit: limit}
	if req.ContentLength <= limit {
		body, err = io.ReadAll(http.MaxBytesReader(w, req.Body, limit))
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		http.Error(w, "the body is too large", http.StatusRequestEntityTooLarge)
	case err != nil:
		http.Error(w, "the body could not be read", http.StatusBadRequest)
	default:
		return body, true
	}
	return nil, false
}
