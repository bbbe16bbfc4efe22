package serviceurl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/serviceurl"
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

func TestParse(t *testing.T) {
	for text, want := range addresses {
		if u, err := serviceurl.Parse(text); err != nil {
			assert.ErrorContains(t, err, want, text)
			assert.NotContains(t, err.Error(), "hunter2")
		} else {
			assert.Equal(t, want, u.String())
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range addresses {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := serviceurl.Parse(text); err == nil {
			again, err := serviceurl.Parse(u.String())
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
		u, err := serviceurl.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, serviceurl.Insecure(u), text)
	}
}
