package registration_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/registration"
)

func load(t *testing.T, source registration.Source) string {
	t.Helper()
	credential, err := source.Load(t.Context())
	require.NoError(t, err)
	return credential.Secret.Reveal()
}

func TestValueIsTrimmedAndCannotBePrinted(t *testing.T) {
	source := registration.FromValue(" hunter2\n")
	assert.Equal(t, "hunter2", load(t, source))
	assert.NotContains(t, fmt.Sprintf("%v %#v", source, source), "hunter2")
	_, err := registration.FromValue(" ").Load(t.Context())
	assert.ErrorContains(t, err, "is empty")
}

func TestVariableIsReadAtEachLoad(t *testing.T) {
	source := registration.FromEnv("REGISTRATION_TEST_TOKEN")
	_, err := source.Load(t.Context())
	assert.ErrorContains(t, err, "REGISTRATION_TEST_TOKEN is empty")
	t.Setenv("REGISTRATION_TEST_TOKEN", "set later\n")
	assert.Equal(t, "set later", load(t, source))
}

func TestFileIsReadAtEachLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	source := registration.FromFile(path)
	_, err := source.Load(t.Context())
	assert.ErrorIs(t, err, fs.ErrNotExist)

	largest := strings.Repeat("x", 1<<20)
	for content, want := range map[string]string{"plain": "plain", "\ufeffmarked\r\n": "marked", "two\nlines\n": "two\nlines", largest: largest} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		assert.Equal(t, want, load(t, source))
	}
}

func TestBadFileIsRefusedWithoutShowingIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for content, want := range map[string]string{
		"\n": "is empty", "\xff\xfehunter2": "UTF-16", "\xfe\xffhunter2": "UTF-16", strings.Repeat("hunter2", 1<<18): "over 1 MiB",
	} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := registration.FromFile(path).Load(t.Context())
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := registration.FromFile(t.TempDir()).Load(t.Context())
	assert.ErrorContains(t, err, "read credential")
}
