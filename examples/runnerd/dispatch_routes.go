package main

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
	"time"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	maxRequestBytes = 1 << 20
	// streamPatience is how long a caller may take nothing of its answer, as one that shows it in a pager does.
	streamPatience = 10 * time.Minute
)

type commandRequest struct {
	Args []string          `json:"args"`
	Env  map[string]string `json:"env,omitempty"`
	// Image, CPU and Memory are as in [direct.Command].
	Image  string  `json:"image,omitempty"`
	CPU    float64 `json:"cpu,omitempty"`
	Memory int64   `json:"memory,omitempty"`
	// ID has the command outlive its caller. With no Args, it names one that was submitted before.
	ID string `json:"id,omitempty"`
	// Detach answers once the command is queued, and Cancel has the one with that ID stopped.
	Detach bool `json:"detach,omitempty"`
	Cancel bool `json:"cancel,omitempty"`
}

func (c commandRequest) run(ctx context.Context, d *direct.Dispatcher, pool string, out io.Writer) (direct.Result, error) {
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

type leaseRequest struct {
	Key string `json:"key,omitempty"`
}

// frame is one line of the answer to a command or a lease. It has one field set.
type frame struct {
	Output []byte  `json:"output,omitempty"`
	Grant  *grant  `json:"grant,omitempty"`
	End    *ending `json:"end,omitempty"`
}

// grant is how to call a leased runner. The last three are PEM.
type grant struct {
	Runner      string `json:"runner"`
	Address     string `json:"address"`
	CA          string `json:"ca"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

type ending struct {
	// ExitCode is a command's, or -1 if there is none.
	ExitCode  int               `json:"exitCode"`
	Error     string            `json:"error,omitempty"`
	Diagnosis *runner.Diagnosis `json:"diagnosis,omitempty"`
	// OutputError says why a command's output lacks a part. If the command succeeded, it is the Error too.
	OutputError string `json:"outputError,omitempty"`
}

func endFrame(exitCode int, err error) frame {
	end := &ending{ExitCode: exitCode}
	if err != nil {
		end.Error = err.Error()
		end.Diagnosis, _ = errors.AsType[*runner.Diagnosis](err)
	}
	return frame{End: end}
}

// stream is an answer that lasts as long as its job.
type stream struct{ w http.ResponseWriter }

// send bounds each write, and not the silence between two.
func (s stream) send(frames ...frame) error {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(streamPatience))
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // The next write would show the fault.
	for _, f := range frames {
		if err := json.NewEncoder(s.w).Encode(f); err != nil {
			return err
		}
	}
	return control.Flush()
}

func (s stream) Write(output []byte) (int, error) { return len(output), s.send(frame{Output: output}) }

// accept decodes a job for a direct pool and begins its answer, or else refuses it.
func (d *daemon) accept(w http.ResponseWriter, r *http.Request, request any) (stream, *config.Setup) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		respond(w, http.StatusRequestEntityTooLarge, refusal{"the request is over the limit of 1 MiB"})
		return stream{}, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	setup, pool := d.setup.Load(), r.PathValue("pool")
	switch err = errors.Join(err, decoder.Decode(request)); {
	case err != nil:
		d.refuse(w, r, fmt.Errorf("the request is %w: %w", runner.ErrInvalid, err))
	case d.manager.Status().Pool(pool).Name == "":
		d.refuse(w, r, runner.ErrNotFound)
	case !setup.File.IsDirect(pool):
		d.refuse(w, r, fmt.Errorf("the request is %w: pool %q does not have the direct provider", runner.ErrInvalid, pool))
	default:
		hold(r)
		w.Header().Set("Content-Type", "application/x-ndjson")
		_ = stream{w}.send()
		return stream{w}, setup
	}
	return stream{}, nil
}

// serveCommand runs a command, which is cancelled if the caller leaves, unless it has an ID.
func (d *daemon) serveCommand(w http.ResponseWriter, r *http.Request) {
	var request commandRequest
	out, setup := d.accept(w, r, &request)
	if setup == nil {
		return
	}
	result, err := request.run(r.Context(), setup.Dispatcher, r.PathValue("pool"), out)
	last := endFrame(result.ExitCode, err)
	if result.OutputErr != nil && r.Context().Err() == nil {
		last.End.OutputError = "the output is incomplete: " + result.OutputErr.Error()
		last.End.Error = cmp.Or(last.End.Error, last.End.OutputError)
	}
	_ = out.send(last)
}

// serveLease holds a lease until it is released. It is interrupted if the caller leaves.
func (d *daemon) serveLease(w http.ResponseWriter, r *http.Request) {
	var request leaseRequest
	out, setup := d.accept(w, r, &request)
	if setup == nil {
		return
	}
	lease, err := setup.Dispatcher.Lease(r.Context(), direct.LeaseRequest{Pool: r.PathValue("pool"), Key: request.Key})
	if err != nil {
		_ = out.send(endFrame(-1, err))
		return
	}
	defer lease.Interrupt()
	d.leases.Store(lease.Runner, lease)
	defer d.leases.Delete(lease.Runner)

	identity := lease.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	if err == nil {
		err = out.send(frame{Grant: &grant{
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
	_ = out.send(endFrame(-1, err))
}

func (d *daemon) serveRelease(w http.ResponseWriter, r *http.Request) {
	lease, ok := d.leases.Load(r.PathValue("runner"))
	if !ok {
		respond(w, http.StatusNotFound, refusal{"that runner is not leased"})
		return
	}
	lease.(*direct.Lease).Release()
	respond(w, http.StatusOK, struct{}{})
}
