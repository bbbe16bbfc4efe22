package github

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
)

const maxKeySize = 64 << 10

var (
	// armour is lenient, since secret stores flatten and escape line breaks, which encoding/pem refuses.
	armour     = regexp.MustCompile(`(?s)-----BEGIN\s*([A-Z0-9\s]{1,40})-----(.*?)-----END`)
	escapedGap = regexp.MustCompile(`\\+[nr]`)
)

// parseKey reads a GitHub App's private key. An error says what was found, and quotes none of it.
func parseKey(text string) (*rsa.PrivateKey, error) {
	const mend = ": give the .pem file that GitHub made for the App"
	if len(text) > maxKeySize {
		return nil, errors.New("is over 64 KiB" + mend)
	}
	if decoded, err := decodeBase64(strings.Trim(text, "\"' \r\n")); err == nil {
		text = string(decoded)
	}
	block := armour.FindStringSubmatch(text)
	switch {
	case block == nil && strings.Contains(text, "-----BEGIN"):
		return nil, errors.New("is cut short, with no END line" + mend)
	case block == nil && strings.HasPrefix(text, "ssh-"):
		return nil, errors.New("is an SSH public key" + mend)
	case block == nil && strings.HasSuffix(strings.TrimSpace(text), ".pem"):
		return nil, errors.New("is the name of a file: give its content")
	case block == nil:
		return nil, errors.New("is not PEM text" + mend)
	case strings.Contains(block[1], "PUBLIC"):
		return nil, errors.New("is a public key" + mend)
	case strings.Contains(block[1], "CERTIFICATE"):
		return nil, errors.New("is a certificate" + mend)
	case strings.Contains(block[1], "OPENSSH"):
		return nil, errors.New("is an OpenSSH key" + mend)
	case strings.Contains(block[0], "ENCRYPTED"):
		return nil, errors.New("is encrypted: remove its passphrase")
	}
	der, _ := decodeBase64(block[2])
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if key, ok := parsed.(*rsa.PrivateKey); ok && err == nil {
		return key, nil
	}
	if err == nil || strings.HasPrefix(block[1], "EC") {
		return nil, errors.New("is not an RSA key" + mend)
	}
	return nil, errors.New("is damaged between its BEGIN and END lines" + mend)
}

func decodeBase64(text string) ([]byte, error) {
	text = strings.Join(strings.Fields(escapedGap.ReplaceAllString(text, " ")), "")
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}
