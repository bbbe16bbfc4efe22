package repotest

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

const (
	module = "github.com/runnerkit/runnerkit"
	root   = "../../.."
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// goTool runs the go command at the root, and returns the lines that it printed.
func goTool(t *testing.T, args ...string) []string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s", &complaints)
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
}
