package terraform

import (
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"net/http"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
	"github.com/runnerkit/runnerkit/registration"
)

const maxNotification = 1 << 20

// WebhookHandler returns the handler for workspaces' notifications of the type
// generic, which must be signed with token. Each makes the client's pools poll
// now, within the budget, and often for the next 30 seconds. Nothing in its body
// is believed, so a lost or repeated one does no harm.
//
// It answers 401 to a bad signature, 413 to a body over 1 MiB, and 503 if token
// is nil or cannot be loaded.
func (c *Client) WebhookHandler(token registration.Source) http.Handler {
	if token == nil {
		token = registration.FromValue("")
	}
	tokens := registration.NewCache(token)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, ok := transport.ReadWebhook(w, req, maxNotification)
		if !ok {
			return
		}
		key, err := tokens.Get(req.Context())
		if err != nil {
			c.warner.Warn("cannot load the token of notifications", "error", err.Error())
			http.Error(w, "the notification token cannot be loaded", http.StatusServiceUnavailable)
			return
		}
		want := hmac.New(sha512.New, []byte(key.Secret.Reveal()))
		want.Write(body)
		got, err := hex.DecodeString(req.Header.Get("X-TFE-Notification-Signature"))
		if err != nil || !hmac.Equal(got, want.Sum(nil)) {
			http.Error(w, "the signature is wrong", http.StatusUnauthorized)
			return
		}
		c.feed.wake()
	})
}
