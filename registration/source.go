// Package registration holds the credentials with which a Manager registers
// runners: a [Secret] that cannot be printed, the [Source] that a credential
// comes from, and a [Cache] that keeps it fresh.
package registration

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Credential is a secret and the time at which it stops working.
type Credential struct {
	Secret Secret
	// ExpiresAt is zero if the expiry is unknown.
	ExpiresAt time.Time
}

// Source yields a credential.
type Source interface {
	// Load returns the current credential. It is called again whenever the last
	// one nears its expiry or is refused, and must be safe for concurrent use.
	Load(ctx context.Context) (Credential, error)
}

// FromFunc returns a Source that calls load, for a vault or a token exchange.
func FromFunc(load func(ctx context.Context) (Credential, error)) Source { return sourceFunc(load) }

type sourceFunc func(ctx context.Context) (Credential, error)

func (f sourceFunc) Load(ctx context.Context) (Credential, error) { return f(ctx) }

// FromValue returns a Source of a fixed value, without surrounding space.
func FromValue(value string) Source {
	return FromFunc(func(context.Context) (Credential, error) { return fromText(value, "the credential") })
}

// FromEnv returns a Source that reads the environment variable name at each
// load, without surrounding space.
func FromEnv(name string) Source {
	return FromFunc(func(context.Context) (Credential, error) {
		return fromText(os.Getenv(name), "the environment variable "+name)
	})
}

const maxFileSize = 1 << 20

// FromFile returns a Source that reads the file at each load, so that the
// credential can be swapped with no restart. A byte order mark and surrounding
// space are dropped. A file over 1 MiB is refused.
func FromFile(path string) Source {
	return FromFunc(func(context.Context) (Credential, error) {
		file, err := os.Open(path)
		if err != nil {
			return Credential{}, fmt.Errorf("read credential: %w", err)
		}
		defer file.Close()
		data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
		if err != nil {
			return Credential{}, fmt.Errorf("read credential: %w", err)
		}
		text := string(data)
		switch {
		case len(data) > maxFileSize:
			return Credential{}, fmt.Errorf("the file %s is over 1 MiB: it should hold only the credential", path)
		case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
			return Credential{}, fmt.Errorf("the file %s is UTF-16: save it as UTF-8", path)
		}
		return fromText(text, "the file "+path)
	})
}

func fromText(text, origin string) (Credential, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if text == "" {
		return Credential{}, fmt.Errorf("%s is empty: put the credential there", origin)
	}
	return Credential{Secret: NewSecret(text)}, nil
}
