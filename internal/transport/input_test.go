package transport_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/transport"
)

var addresses = map[string]string{
	" Example.TEST/Path/?q=1#top ":     "https://example.test/Path",
	"http://[::1]:8080//":              "http://[::1]:8080",
	"":                                 "is required",
	"ftp://example.test":               "must begin with https://",
	"https://":                         "is not a URL",
	"https://exämple.test":             "is not a URL",
	"https://kim:hunter2@example.test": "holds a user name",
}

func TestParseURL(t *testing.T) {
	for text, want := range addresses {
		if u, err := transport.ParseURL(text); err != nil {
			assert.ErrorContains(t, err, want, text)
			assert.NotContains(t, err.Error(), "hunter2")
		} else {
			assert.Equal(t, want, u.String())
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for text := range addresses {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := transport.ParseURL(text); err == nil {
			again, err := transport.ParseURL(u.String())
			require.NoError(t, err)
			assert.Equal(t, u, again)
		}
	})
}

func TestOnlyPlainHTTPBeyondLoopbackIsInsecure(t *testing.T) {
	for text, want := range map[string]bool{
		"http://example.test": true, "http://localhost.example.test": true,
		"https://example.test": false, "http://localhost:1": false, "http://127.0.0.2": false, "http://[::1]": false,
	} {
		u, err := transport.ParseURL(text)
		require.NoError(t, err)
		assert.Equal(t, want, transport.Insecure(u), text)
	}
}

func TestCleanCutsLongTextBetweenCharacters(t *testing.T) {
	text := transport.Clean("a" + strings.Repeat("é", 1000))
	assert.True(t, utf8.ValidString(text))
	assert.Less(t, len(text), 510)
}

func TestReadWebhookTakesOnlyAPostWithinTheLimit(t *testing.T) {
	for name, test := range map[string]struct {
		method string
		body   io.Reader
		want   int
	}{
		"at the limit":       {http.MethodPost, strings.NewReader("12345"), http.StatusOK},
		"over it":            {http.MethodPost, strings.NewReader("123456"), http.StatusRequestEntityTooLarge},
		"over it, in chunks": {http.MethodPost, iotest.OneByteReader(strings.NewReader("123456")), http.StatusRequestEntityTooLarge},
		"cut off":            {http.MethodPost, iotest.ErrReader(io.ErrUnexpectedEOF), http.StatusBadRequest},
		"not a post":         {http.MethodGet, nil, http.StatusMethodNotAllowed},
	} {
		answer := httptest.NewRecorder()
		body, ok := transport.ReadWebhook(answer, httptest.NewRequest(test.method, "/", test.body), 5)
		assert.Equal(t, test.want, answer.Code, name)
		assert.Equal(t, test.want == http.StatusOK, ok && string(body) == "12345", name)
	}
}
