// Package redact hides known secrets in text and in streams.
package redact

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

const (
	// minLength spares values so short that hiding them would shred the text.
	minLength = 4
	// minLineLength does the same for the lines of a longer secret, such as a PEM key.
	minLineLength = 16
)

// Redactor hides a fixed set of secrets. The zero value hides nothing.
type Redactor struct{ secrets [][]byte }

// New returns a Redactor that hides each secret, and each long line of one.
func New(secrets ...string) Redactor {
	var all []string
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= minLength {
			all = append(all, secret)
		}
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= minLineLength {
				all = append(all, line)
			}
		}
	}
	slices.Sort(all)
	var r Redactor
	for _, secret := range slices.Compact(all) {
		r.secrets = append(r.secrets, []byte(secret))
	}
	return r
}

// String returns text without the secrets.
func (r Redactor) String(text string) string {
	if len(r.secrets) == 0 {
		return text
	}
	return string(r.mask(nil, []byte(text), r.find([]byte(text))))
}

// Reader returns src without the secrets, even those split between reads. It
// holds back only bytes that may be the start of one.
func (r Redactor) Reader(src io.ReadCloser) io.ReadCloser {
	if len(r.secrets) == 0 {
		return src
	}
	return &reader{ReadCloser: src, redactor: r}
}

type span struct{ start, end int }

// find returns the stretches of text that secrets cover, in order, with overlaps merged.
func (r Redactor) find(text []byte) []span {
	var found []span
	for _, secret := range r.secrets {
		for from := 0; ; {
			at := bytes.Index(text[from:], secret)
			if at < 0 {
				break
			}
			found = append(found, span{from + at, from + at + len(secret)})
			from += at + 1
		}
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	merged := found[:0]
	for _, s := range found {
		if last := len(merged) - 1; last >= 0 && s.start < merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

func (Redactor) mask(out, text []byte, spans []span) []byte {
	from := 0
	for _, s := range spans {
		out = append(append(out, text[from:s.start]...), Mask...)
		from = s.end
	}
	return append(out, text[from:]...)
}

// settled returns how much of text no later byte can make part of a secret.
func (r Redactor) settled(text []byte) int {
	cut := len(text)
	for _, secret := range r.secrets {
		for at := max(0, len(text)-len(secret)+1); at < cut; at++ {
			if text[at] == secret[0] && bytes.HasPrefix(secret, text[at:]) {
				cut = at
			}
		}
	}
	return cut
}

// maxHeld bounds the memory that an endless run of overlapping secrets can take.
const maxHeld = 4 << 20

type reader struct {
	io.ReadCloser
	redactor    Redactor
	held, ready []byte
	err         error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.ReadCloser.Read(p)
		r.held = append(r.held, p[:n]...)
		r.release()
	}
	if len(r.ready) == 0 {
		return 0, r.err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

func (r *reader) release() {
	spans, cut := r.redactor.find(r.held), len(r.held)
	if r.err == nil && len(r.held) < maxHeld {
		cut = r.redactor.settled(r.held)
		if i := slices.IndexFunc(spans, func(s span) bool { return s.end > cut }); i >= 0 {
			spans, cut = spans[:i], min(cut, spans[i].start)
		}
	}
	r.ready = r.redactor.mask(nil, r.held[:cut], spans)
	r.held = append(r.held[:0], r.held[cut:]...)
}
