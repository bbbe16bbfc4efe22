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

	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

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
