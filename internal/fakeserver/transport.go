package fakeserver

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"
)

// Transport returns a RoundTripper that gives every request, whatever its host,
// to h. It opens no socket and starts no goroutine, so h must return once the
// request's context ends. A handler that panics with [http.ErrAbortHandler]
// drops the connection.
func Transport(h http.Handler) http.RoundTripper { return transport{h} }

type transport struct{ handler http.Handler }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	answer := newRecorder()
	dropped := t.serve(answer, incoming(req))
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if dropped {
		return nil, &net.OpError{Op: "read", Net: "memory", Err: io.ErrUnexpectedEOF}
	}
	return answer.response(req), nil
}

func (t transport) serve(w http.ResponseWriter, r *http.Request) (dropped bool) {
	defer func() {
		reason := recover()
		if dropped = reason == http.ErrAbortHandler; !dropped && reason != nil { //nolint:errorlint // As net/http compares it.
			panic(reason)
		}
	}()
	t.handler.ServeHTTP(w, r)
	return false
}

// incoming returns req as a server sees it, except that its URL stays absolute,
// as for a proxy, so that the handler can tell the scheme.
func incoming(req *http.Request) *http.Request {
	in := req.Clone(req.Context())
	in.Method = cmp.Or(req.Method, http.MethodGet)
	in.Host = cmp.Or(req.Host, req.URL.Host)
	in.RequestURI = req.URL.RequestURI()
	in.RemoteAddr = "127.0.0.1:1"
	if in.Body == nil {
		in.Body = http.NoBody
	}
	return in
}

// Origin returns the scheme and host by which r reached the server, for links in answers.
func Origin(r *http.Request) string {
	if r.TLS != nil || r.URL.Scheme == "https" {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// recorder keeps an answer until it is whole.
type recorder struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func newRecorder() *recorder { return &recorder{header: http.Header{}} }

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) { r.status = cmp.Or(r.status, status) }

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.body.Write(p)
}

func (r *recorder) copyTo(w http.ResponseWriter) {
	maps.Copy(w.Header(), r.header)
	w.WriteHeader(cmp.Or(r.status, http.StatusOK))
	_, _ = r.body.WriteTo(w)
}

func (r *recorder) response(req *http.Request) *http.Response {
	r.WriteHeader(http.StatusOK)
	if _, set := r.header["Date"]; !set {
		r.header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	}
	return &http.Response{
		Status:     fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)),
		StatusCode: r.status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        r.header,
		Body:          io.NopCloser(&r.body),
		ContentLength: int64(r.body.Len()),
		Request:       req,
	}
}
