package runner

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
)

// Owner identifies one pool of one Manager. Providers and backends touch only
// what carries its mark.
type Owner struct {
	Manager string `json:"manager"`
	Pool    string `json:"pool"`
}

// The stored format of names: SLUG-rk1HASH-RANDOM, where 1 is its version.
const (
	idPrefix     = "rk1"
	hashLength   = 12
	randomLength = 8
	slugLength   = 20
)

// ID returns a fixed-length mark that no other Owner has. It is a valid DNS
// label, label value and file name.
func (o Owner) ID() string {
	sum := sha256.Sum256([]byte(strconv.Itoa(len(o.Manager)) + ":" + o.Manager + o.Pool))
	return idPrefix + hex.EncodeToString(sum[:hashLength/2])
}

// Prefix returns the text with which the name of each of o's runners begins.
func (o Owner) Prefix() string { return slug(o.Pool) + "-" + o.ID() + "-" }

// NewName returns a runner name that was never used: a DNS label of at most 45
// characters, whatever the Manager and the pool are called.
func (o Owner) NewName() string { return o.Prefix() + strings.ToLower(rand.Text()[:randomLength]) }

// Owns reports whether name came from o's [Owner.NewName].
func (o Owner) Owns(name string) bool { return hasPrefixAndRandom(name, o.Prefix()) }

func hasPrefixAndRandom(name, prefix string) bool {
	random, ok := strings.CutPrefix(name, prefix)
	return ok && len(random) == randomLength && !strings.ContainsFunc(random, notAlphanumeric)
}

func notAlphanumeric(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }

// slug keeps enough of a pool's name for a person to recognise its runners.
func slug(pool string) string {
	text := strings.Join(strings.FieldsFunc(strings.ToLower(pool), notAlphanumeric), "-")
	text = strings.TrimLeft(text, "0123456789-")
	if text = strings.TrimRight(text[:min(len(text), slugLength)], "-"); text == "" {
		return "runner"
	}
	return text
}
