package main

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	stateFile = "terraform.tfstate"
	maxUpload = 64 << 20
)

// message is one line of the answer to POST /apply, whose body is a tar archive.
type message struct {
	Output []byte `json:"output,omitempty"`
	// Done marks the last message, which has the state, if there is one, and any error.
	Done  bool   `json:"done,omitempty"`
	State []byte `json:"state,omitempty"`
	Error string `json:"error,omitempty"`
}

// serve is the runner. When ctx ends it interrupts OpenTofu, finishes its answer and returns.
func serve(ctx context.Context) error {
	if _, err := exec.LookPath("tofu"); err != nil {
		return fmt.Errorf("install OpenTofu: %w", err)
	}
	config, err := mtls.ServerConfigFromEnv()
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /apply", func(w http.ResponseWriter, r *http.Request) { handleApply(ctx, w, r) })
	server := &http.Server{Addr: ":" + os.Getenv(runner.EnvPort), Handler: mux, TLSConfig: config, ReadHeaderTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServeTLS("", "") }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

func handleApply(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	dir, err := os.MkdirTemp(".", "job-")
	if err == nil {
		err = unpack(http.MaxBytesReader(w, r.Body, 2*maxUpload), dir)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	last := message{Done: true}
	err = runTofu(ctx, dir, stream{w})
	state, stateErr := os.ReadFile(filepath.Join(dir, stateFile))
	if !errors.Is(stateErr, fs.ErrNotExist) {
		last.State, err = state, errors.Join(err, stateErr)
	}
	if err != nil {
		last.Error = err.Error()
	}
	stream{w}.send(last)
}

func runTofu(ctx context.Context, dir string, output io.Writer) error {
	for _, args := range [][]string{
		{"init", "-input=false", "-no-color"},
		{"plan", "-input=false", "-no-color", "-out=tfplan"},
		{"apply", "-input=false", "-no-color", "tfplan"},
	} {
		fmt.Fprintf(output, "\n$ tofu %s\n", strings.Join(args, " "))
		cmd := exec.CommandContext(ctx, "tofu", args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
		cmd.Env = append(os.Environ(), "TF_IN_AUTOMATION=1")
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("tofu %s: %w", args[0], err)
		}
	}
	return nil
}

// stream sends output as it comes. It never fails, since a closed pipe would kill
// OpenTofu in the middle of an apply.
type stream struct{ w http.ResponseWriter }

func (s stream) Write(data []byte) (int, error) {
	s.send(message{Output: data})
	return len(data), nil
}

func (s stream) send(m message) {
	_ = json.NewEncoder(s.w).Encode(m)
	_ = http.NewResponseController(s.w).Flush()
}

// unpack writes an archive's files under dir, and nowhere else.
func unpack(archive io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for files := tar.NewReader(archive); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg || header.Size > maxUpload {
			return fmt.Errorf("%s is no regular file of at most %d MiB", header.Name, maxUpload>>20)
		}
		content, err := io.ReadAll(files)
		if err != nil {
			return err
		}
		if err := root.MkdirAll(filepath.Dir(header.Name), 0o700); err != nil {
			return err
		}
		if err := root.WriteFile(header.Name, content, header.FileInfo().Mode().Perm()|0o600); err != nil {
			return err
		}
	}
}
