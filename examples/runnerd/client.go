package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/registration"
)

// client calls a running daemon.
type client struct{ address, tokenFile string }

// newClient adds to cmd the flags that say where the daemon is.
func newClient(cmd *cobra.Command) *client {
	c := &client{}
	cmd.Flags().StringVar(&c.address, "addr", "", "the daemon's `address` or URL (default RUNNERD_ADDR, or "+config.DefaultListen+")")
	cmd.Flags().StringVar(&c.tokenFile, "token-file", "", "the `file` that holds the daemon's token (default RUNNERD_TOKEN_FILE, or the token in RUNNERD_TOKEN)")
	return c
}

func (c *client) base() (*url.URL, error) {
	address := strings.TrimSpace(cmp.Or(c.address, os.Getenv("RUNNERD_ADDR"), config.DefaultListen))
	if strings.HasPrefix(address, ":") {
		address = "127.0.0.1" + address
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("--addr is not an address: write it like %s or https://runnerd.example", config.DefaultListen)
	}
	return base, nil
}

func (c *client) token(ctx context.Context) (string, error) {
	path := cmp.Or(c.tokenFile, os.Getenv("RUNNERD_TOKEN_FILE"))
	if path == "" {
		return strings.TrimSpace(os.Getenv("RUNNERD_TOKEN")), nil
	}
	credential, err := registration.FromFile(path).Load(ctx)
	return credential.Secret.Reveal(), err
}

// open returns a successful answer, whose body the caller closes.
func (c *client) open(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	base, err := c.base()
	if err != nil {
		return nil, err
	}
	token, err := c.token(ctx)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, base.String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("no daemon answers at %s: start one with runnerd run, or give --addr (%w)", base.Host, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	var refused api.Refusal
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&refused) != nil || refused.Error == "" {
		return nil, fmt.Errorf("%s answers %s: check that --addr is runnerd's listen address", base.Host, resp.Status)
	}
	return nil, fmt.Errorf("%s", refused.Error)
}

// call decodes a successful answer as a T.
func call[T any](ctx context.Context, c *client, method, path string) (answer T, code int, err error) {
	ctx, cancel := context.WithTimeout(ctx, api.CallTimeout)
	defer cancel()
	resp, err := c.open(ctx, method, path, nil)
	if err != nil {
		return answer, 0, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return answer, 0, fmt.Errorf("the answer is not runnerd's: check --addr (%w)", err)
	}
	return answer, resp.StatusCode, nil
}

func (c *client) status(ctx context.Context) (api.Status, error) {
	status, _, err := call[api.Status](ctx, c, http.MethodGet, "/api/status")
	return status, err
}

func poolPath(pool, action string) string { return "/api/pools/" + url.PathEscape(pool) + "/" + action }

// poolCommand returns a command whose one argument is a pool of the daemon.
func poolCommand(name, short string) (*cobra.Command, *client) {
	cmd := &cobra.Command{Use: name + " POOL", Short: short}
	c := newClient(cmd)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("name one pool, as in: %s linux", cmd.CommandPath())
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		status, _ := c.status(cmd.Context())
		return api.PoolNames(status.Status), cobra.ShellCompDirectiveNoFileComp
	}
	return cmd, c
}
