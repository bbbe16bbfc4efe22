package main

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/runnerkit/runnerkit/providers/direct"
)

// apply leases a runner, and has it apply the configuration in dir.
func apply(ctx context.Context, dispatcher *direct.Dispatcher, dir string, output io.Writer) error {
	// The key keeps two of this dispatcher's jobs from sharing one state.
	lease, err := dispatcher.Lease(ctx, direct.LeaseRequest{Key: dir})
	if err != nil {
		return err
	}
	defer lease.Release()
	fmt.Fprintf(output, "Leased %s at %s\n", lease.Runner, lease.Address)

	err = call(lease, dir, output)
	if lost, ok := errors.AsType[*direct.LostError](context.Cause(lease.Context())); ok && err != nil {
		return fmt.Errorf("%w; the state may be out of date", lost)
	}
	if err != nil {
		lease.Interrupt() // OpenTofu may still be at work.
	}
	return err
}

func call(lease *direct.Lease, dir string, output io.Writer) error {
	archive, err := pack(dir)
	if err != nil {
		return err
	}
	// When the lease ends, its runner is signalled and still sends the last state.
	// So the call does not end with the lease, but at most one stop grace later.
	ctx, cancel := withGrace(lease.Context())
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+lease.Address+"/apply", archive)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: lease.TLS, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return fmt.Errorf("the runner answered %s: %s", response.Status, bytes.TrimSpace(text))
	}
	for decoder := json.NewDecoder(response.Body); ; {
		var m message
		if err := decoder.Decode(&m); err != nil {
			return fmt.Errorf("the runner's answer broke off: %w", err)
		}
		_, _ = output.Write(m.Output)
		if m.Done {
			return finish(m, dir)
		}
	}
}

func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		grace, stop := context.WithTimeout(longer, stopGrace)
		defer stop()
		<-grace.Done()
		cancel()
	})
	return longer, cancel
}

// finish saves the state, which matters most after a failed apply.
func finish(last message, dir string) error {
	var err error
	if last.Error != "" {
		err = errors.New(last.Error)
	}
	if len(last.State) == 0 {
		return err
	}
	path := filepath.Join(dir, stateFile)
	if writeErr := os.WriteFile(path+".new", last.State, 0o600); writeErr != nil {
		return errors.Join(err, writeErr)
	}
	return errors.Join(err, os.Rename(path+".new", path))
}

// pack archives dir's files, leaving out hidden directories such as .git and .terraform.
func pack(dir string) (*bytes.Buffer, error) {
	var archive bytes.Buffer
	w, files := tar.NewWriter(&archive), os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		info, err := fs.Stat(files, path)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is no regular file", path)
		}
		if int64(archive.Len())+info.Size() > maxUpload {
			return fmt.Errorf("it holds more than %d MiB", maxUpload>>20)
		}
		content, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		if err := w.WriteHeader(&tar.Header{Name: path, Mode: int64(info.Mode().Perm()), Size: int64(len(content))}); err != nil {
			return err
		}
		_, err = w.Write(content)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", dir, err)
	}
	return &archive, w.Close()
}
