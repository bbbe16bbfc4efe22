package redact_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/internal/redact"
)

func Example() {
	fmt.Println(redact.New("hunter2").String("login with hunter2 failed"))
	// Output: login with [redacted] failed
}

func TestString(t *testing.T) {
	const key = "-----BEGIN KEY-----\r\nMIIEvQIBADANBgkqhkiG9w0B\r\nAQ==\r\n"
	for name, test := range map[string]struct {
		secrets    []string
		text, want string
	}{
		"no secret":              {nil, "text", "text"},
		"too short to hide":      {[]string{"", "abc"}, "abc", "abc"},
		"each occurrence":        {[]string{"abcd"}, "abcd-abcdabcd", "#-##"},
		"surrounding space":      {[]string{" abcd\n"}, "=abcd;", "=#;"},
		"overlapping":            {[]string{"abcd", "cdef"}, "<abcdef>", "<#>"},
		"one inside another":     {[]string{"bcde", "abcdef"}, "<abcdef>", "<#>"},
		"overlapping itself":     {[]string{"abab"}, "ababab", "#"},
		"a whole key":            {[]string{key}, key, "#\r\n"},
		"the long line of a key": {[]string{key}, "> MIIEvQIBADANBgkqhkiG9w0B\n> AQ==", "> #\n> AQ=="},
	} {
		assert.Equal(t, strings.ReplaceAll(test.want, "#", redact.Mask), redact.New(test.secrets...).String(test.text), name)
	}
}

func TestReaderMatchesStringHoweverTextIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secrets := rapid.SliceOfN(rapid.StringMatching("[xy]{4,7}"), 1, 3).Draw(t, "secrets")
		chunks := rapid.SliceOf(rapid.StringMatching("[xyxy\n]{0,9}")).Draw(t, "chunks")
		var readers []io.Reader
		for _, chunk := range chunks {
			readers = append(readers, strings.NewReader(chunk))
		}
		redactor := redact.New(secrets...)
		want := redactor.String(strings.Join(chunks, ""))
		for _, secret := range secrets {
			require.NotContains(t, want, secret)
		}
		require.NoError(t, iotest.TestReader(redactor.Reader(io.NopCloser(io.MultiReader(readers...))), []byte(want)))
	})
}

func TestReaderHoldsBackOnlyWhatMayBeASecret(t *testing.T) {
	broken := errors.New("broken")
	source := io.MultiReader(strings.NewReader("token hun"), strings.NewReader("ter2 and hun"), iotest.ErrReader(broken))
	reader := redact.New("hunter2").Reader(io.NopCloser(source))
	buffer := make([]byte, 100)
	for _, want := range []string{"token ", redact.Mask + " and ", "hun"} {
		n, err := reader.Read(buffer)
		require.NoError(t, err)
		assert.Equal(t, want, string(buffer[:n]))
	}
	_, err := reader.Read(buffer)
	assert.ErrorIs(t, err, broken)
}

func TestReaderClosesItsSource(t *testing.T) {
	source, sink := io.Pipe()
	require.NoError(t, redact.New("hunter2").Reader(source).Close())
	_, err := sink.Write([]byte("late"))
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}
