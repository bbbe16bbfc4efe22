package github

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"sync"
)

// generationSize is half of the memory that remembered answers may take.
const generationSize = 32 << 20

// revalidator makes each GET conditional, since a 304 spends no quota. It always
// asks: GitHub lets a runner list be cached for a minute, with a stale "busy".
type revalidator struct {
	next http.RoundTripper

	mu sync.Mutex
	// When recent is full it becomes older, so what is not asked for again drops out.
	recent, older map[string]answer
	size          int
}

type answer struct {
	etag, link string
	body       []byte
}

func newRevalidator(next http.RoundTripper) *revalidator {
	return &revalidator{next: next, recent: map[string]answer{}}
}

func (r *revalidator) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return r.next.RoundTrip(req)
	}
	key := req.URL.String()
	last := r.recall(key)
	req = req.Clone(req.Context())
	// For any cache in the user's transport or proxy.
	req.Header.Set("Cache-Control", "max-age=0")
	if last.etag != "" {
		req.Header.Set("If-None-Match", last.etag)
	}
	resp, err := r.next.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusNotModified && last.etag != "":
		resp.StatusCode = http.StatusOK
		resp.Header.Set("Link", cmp.Or(resp.Header.Get("Link"), last.link))
	case resp.StatusCode == http.StatusOK && resp.Header.Get("ETag") != "":
		last = answer{etag: resp.Header.Get("ETag"), link: resp.Header.Get("Link"), body: readBody(resp)}
	default:
		return resp, nil
	}
	r.remember(key, last)
	resp.Body = io.NopCloser(bytes.NewReader(last.body))
	return resp, nil
}

func (r *revalidator) recall(key string) answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last, ok := r.recent[key]; ok {
		return last
	}
	return r.older[key]
}

func (r *revalidator) remember(key string, latest answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if replaced, ok := r.recent[key]; ok {
		r.size -= len(key) + len(replaced.body)
	}
	r.recent[key] = latest
	if r.size += len(key) + len(latest.body); r.size > generationSize {
		r.older, r.recent, r.size = r.recent, map[string]answer{}, 0
	}
}
