package state

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func storeWith(t *testing.T, text string) (store *Store, path string) {
	store = InDir(t.TempDir(), "acme")
	path = store.medium.String()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return store, path
}

func pause(s *State) { s.Edit("linux", func(p *Pool) { p.Paused = true }) }

func TestVersion1OpensWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	store, path := storeWith(t, string(sample))
	assert.Regexp(t, `^acme-rk1[0-9a-f]{12}-state\.json$`, filepath.Base(path))
	state, err := store.Load(t.Context())
	require.NoError(t, err)
	assert.JSONEq(t, string(sample), string(encode(state)))
}

func TestAChangeOutlivesItsStoreAndStaysWithItsManager(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "yet")
	require.NoError(t, InDir(dir, "acme").Update(t.Context(), pause))
	for manager, paused := range map[string]bool{"acme": true, "../acme": false} {
		state, err := InDir(dir, manager).Load(t.Context())
		require.NoError(t, err)
		assert.Equal(t, paused, state.Pools["linux"].Paused, manager)
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestACorruptStateIsReportedAndThenReplaced(t *testing.T) {
	for _, text := range []string{"", `{"version": 1, "pools": {"li`, "null", `{"version": 1, "pools": 3}`} {
		store, _ := storeWith(t, text)
		_, err := store.Load(t.Context())
		require.ErrorIs(t, err, ErrCorrupt, text)
		require.NoError(t, store.Update(t.Context(), func(*State) {}))
		_, err = store.Load(t.Context())
		assert.NoError(t, err)
	}
}

func TestALaterReleasesStateIsLeftAlone(t *testing.T) {
	const later = `{"version": 2, "pools": []}`
	store, path := storeWith(t, later)
	require.ErrorIs(t, store.Update(t.Context(), pause), ErrNewer)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.JSONEq(t, later, string(data))
}
