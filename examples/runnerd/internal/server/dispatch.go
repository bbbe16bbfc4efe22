package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/api"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/examples/runnerd/internal/fleet"
	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	maxRequestBytes = 1 << 20
	// streamPatience is how long a caller may stop reading, as a pager does, before its job is cancelled.
	streamPatience = 10 * time.Minute
)

// dispatch serves the jobs of direct pools.
type dispatch struct {
	fleet   *fleet.Fleet
	manager *runner.Manager
	// leases holds each granted *direct.Lease by its runner's name.
	leases sync.Map
}

// accept decodes a job for a direct pool and begins its answer, or else refuses it.
func (d *dispatch) accept(w http.ResponseWriter, r *http.Request, request any) (stream, *config.Setup) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		respond(w, http.StatusRequestEntityTooLarge, api.Refusal{Error: "the request is over the limit of 1 MiB"})
		return stream{}, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	setup, pool := d.fleet.Setup(), r.PathValue("pool")
	switch err = errors.Join(err, decoder.Decode(request)); {
	case err != nil:
		refuse(w, r, d.manager, fmt.Errorf("the request is %w: %w", runner.ErrInvalid, err))
	case d.manager.Status().Pool(pool).Name == "":
		refuse(w, r, d.manager, runner.ErrNotFound)
	case !setup.File.IsDirect(pool):
		refuse(w, r, d.manager, fmt.Errorf("the request is %w: pool %q does not have the direct provider", runner.ErrInvalid, pool))
	default:
		hold(r)
		w.Header().Set("Content-Type", "application/x-ndjson")
		_ = stream{w}.send()
		return stream{w}, setup
	}
	return stream{}, nil
}

// serveCommand runs a command, which is cancelled if the caller leaves, unless it has an ID.
func (d *dispatch) serveCommand(w http.ResponseWriter, r *http.Request) {
	var request api.CommandRequest
	out, setup := d.accept(w, r, &request)
	if setup == nil {
		return
	}
	result, err := runCommand(r.Context(), setup.Dispatcher, r.PathValue("pool"), request, out)
	last := api.EndFrame(result.ExitCode, err)
	if result.OutputErr != nil && r.Context().Err() == nil {
		last.End.OutputError = "the output is incomplete: " + result.OutputErr.Error()
		last.End.Error = cmp.Or(last.End.Error, last.End.OutputError)
	}
	_ = out.send(last)
}

// serveLease holds a lease until it is released. It is interrupted if the caller leaves.
func (d *dispatch) serveLease(w http.ResponseWriter, r *http.Request) {
	var request api.LeaseRequest
	out, setup := d.accept(w, r, &request)
	if setup == nil {
		return
	}
	lease, err := setup.Dispatcher.Lease(r.Context(), direct.LeaseRequest{Pool: r.PathValue("pool"), Key: request.Key})
	if err != nil {
		_ = out.send(api.EndFrame(-1, err))
		return
	}
	defer lease.Interrupt()
	d.leases.Store(lease.Runner, lease)
	defer d.leases.Delete(lease.Runner)

	identity := lease.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	if err == nil {
		err = out.send(api.Frame{Grant: &api.Grant{
			Runner: lease.Runner, Address: lease.Address, CA: setup.Authorities[lease.Pool].Certificates(),
			Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: identity.Certificate[0]})),
			Key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		}})
	}
	if err == nil {
		<-lease.Context().Done()
		if err = context.Cause(lease.Context()); errors.Is(err, direct.ErrReleased) {
			err = nil
		}
	}
	_ = out.send(api.EndFrame(-1, err))
}

func (d *dispatch) serveRelease(w http.ResponseWriter, r *http.Request) {
	lease, ok := d.leases.Load(r.PathValue("runner"))
	if !ok {
		respond(w, http.StatusNotFound, api.Refusal{Error: "that runner is not leased"})
		return
	}
	lease.(*direct.Lease).Release()
	respond(w, http.StatusOK, struct{}{})
}

func runCommand(ctx context.Context, d *direct.Dispatcher, pool string, c api.CommandRequest, out io.Writer) (direct.Result, error) {
	cmd := direct.Command{Pool: pool, Args: c.Args, Env: c.Env, Image: c.Image, CPU: c.CPU, Memory: c.Memory}
	var err error
	switch {
	case c.ID == "" && (c.Detach || c.Cancel):
		err = errors.New("detach and cancel need an ID: give one")
	case c.Cancel && len(c.Args) > 0:
		err = errors.New("cancel takes no command: give only the ID")
	case c.ID == "":
		cmd.Output = out
		return d.Run(ctx, cmd)
	case c.Cancel:
		err = d.Cancel(ctx, c.ID)
	case len(c.Args) > 0:
		err = d.Submit(ctx, c.ID, cmd)
	case !c.Detach:
	default:
		err = errors.New("detach needs a command: give one")
	}
	if err != nil || c.Detach || c.Cancel {
		return direct.Result{ExitCode: -1}, err
	}
	return d.Attach(ctx, c.ID, out)
}
