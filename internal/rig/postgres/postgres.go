// Package postgres gives a test its own part of a real PostgreSQL server.
package postgres

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // The driver "pgx".
	"github.com/stretchr/testify/require"
)

const variable = "RUNNERKIT_TEST_POSTGRES"

// Available reports whether [URL] has a server.
func Available() bool { return os.Getenv(variable) != "" }

// URL returns the address of an empty schema that lasts as long as the test. It
// skips the test unless RUNNERKIT_TEST_POSTGRES holds a server's URL.
func URL(t testing.TB) string {
	t.Helper()
	if !Available() {
		t.Skip("set " + variable + " to the URL that .ci/postgres prints")
	}
	server := os.Getenv(variable)
	address, err := url.Parse(server)
	require.NoError(t, err)
	exec := func(statement string) {
		db, err := sql.Open("pgx", server)
		require.NoError(t, err)
		defer db.Close()
		_, err = db.Exec(statement)
		require.NoError(t, err)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	exec("CREATE SCHEMA " + schema)
	t.Cleanup(func() { exec("DROP SCHEMA " + schema + " CASCADE") })
	query := address.Query()
	query.Set("search_path", schema)
	address.RawQuery = query.Encode()
	return address.String()
}
