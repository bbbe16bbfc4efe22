package registration_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/runnerkit/runnerkit/registration"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSecretCannotBePrinted(t *testing.T) {
	const value = "hunter2-hunter2"
	secret := registration.NewSecret(value)
	type holder struct {
		Exported   registration.Secret
		unexported registration.Secret
		pointer    *registration.Secret
	}
	for _, subject := range []any{
		secret, &secret, holder{secret, secret, &secret}, []registration.Secret{secret},
		map[string]registration.Secret{"key": secret}, registration.Credential{Secret: secret},
	} {
		var out bytes.Buffer
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d", "%p", "%10.3s"} {
			fmt.Fprintf(&out, verb, subject)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "subject", subject)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "subject", subject)
		require.NoError(t, json.NewEncoder(&out).Encode(subject))
		require.NoError(t, template.Must(template.New("").Parse("{{.}}")).Execute(&out, subject))

		assert.Contains(t, out.String(), "[redacted]")
		assert.NotContains(t, out.String(), value[:3])
		assert.NotContains(t, out.String(), hex.EncodeToString([]byte(value)))
	}
	assert.Equal(t, "[redacted]", secret.String())
	assert.Equal(t, value, secret.Reveal())
	assert.False(t, secret.IsZero())
}

func TestEmptySecretIsZero(t *testing.T) {
	for _, secret := range []registration.Secret{{}, registration.NewSecret("")} {
		assert.True(t, secret.IsZero())
		assert.Empty(t, secret.Reveal())
	}
}
