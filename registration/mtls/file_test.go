package mtls_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration/mtls"
)

func openCA(t *testing.T, path string) *mtls.CA {
	t.Helper()
	ca, err := mtls.OpenCA(path)
	require.NoError(t, err)
	return ca
}

func TestSavedCAIsPrivateAndShared(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	path := filepath.Join(dir, "ca.json")
	first, second := openCA(t, path), openCA(t, path)
	before := issue(t, first, mtls.Request{Name: "a"})
	require.NoError(t, first.Rotate())

	assert.Equal(t, first.ID(), issue(t, second, mtls.Request{Name: "b"}).IssuerID)
	client, err := openCA(t, path).ClientConfig("a")
	require.NoError(t, err)
	assert.NoError(t, connect(client, serverOf(t, before)))

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1, "no temporary file stays")
	if runtime.GOOS != "windows" {
		for name, mode := range map[string]os.FileMode{dir: 0o700, path: 0o600} {
			info, err := os.Stat(name)
			require.NoError(t, err)
			assert.Equal(t, mode, info.Mode().Perm(), name)
		}
	}
}

func TestThoseWhoCreateACAAtOnceGetTheSame(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ca.json")
	ids := make([]string, 8)
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() {
			if ca, err := mtls.OpenCA(path); assert.NoError(t, err) {
				ids[i] = ca.ID()
			}
		})
	}
	group.Wait()
	assert.Len(t, slices.Compact(ids), 1)
}

// The fixture was rotated once, at the time at which a synctest bubble begins.
// Its keys protect nothing.
func TestOpensACASavedInFormat1(t *testing.T) {
	saved, err := os.ReadFile("testdata/ca-v1.json")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "ca.json")
	require.NoError(t, os.WriteFile(path, saved, 0o600))
	synctest.Test(t, func(t *testing.T) {
		ca := openCA(t, path)
		credentials := issue(t, ca, mtls.Request{Name: "a"})
		assert.Equal(t, "c290de83b04bcc6e", credentials.IssuerID)
		client, err := ca.ClientConfig("a")
		require.NoError(t, err)
		assert.Len(t, client.Certificates, 2, "the rotated key is still trusted")
		assert.NoError(t, connect(client, serverOf(t, credentials)))
	})
}

func TestUnreadableFileIsRefusedAndKept(t *testing.T) {
	for content, want := range map[string]string{
		"":                           "damaged",
		`{"version":1,"roots":[{"ke`: "damaged",
		`{"version":1,"roots":[]}`:   "damaged",
		`{"version":1,"roots":[{}]}`: "roots[0]",
		`{"version":2,"roots":"x"}`:  "upgrade",
		strings.Repeat(" ", 5<<20):   "damaged",
	} {
		path := filepath.Join(t.TempDir(), "ca.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := mtls.OpenCA(path)
		assert.ErrorIs(t, err, fields.ErrInvalid)
		assert.ErrorContains(t, err, want)
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, string(kept) == content, "the file was changed")
	}
}
