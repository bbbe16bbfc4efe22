package githubtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/runnerkit/runnerkit/internal/timers"
)

// Exit codes of the listener, which run.sh hides.
const (
	listenerFatal    = 1
	listenerConflict = 5
)

const (
	retryInterval    = 30 * time.Second
	conflictPatience = 4 * time.Minute
	clockPatience    = 30 * time.Minute
)

// listener is the part of a stand-in that Runner.Listener is of the real runner.
type listener struct {
	StandIn
	identity
	// alive ends with a SIGKILL only. The contexts of methods end with any signal.
	alive context.Context
}

func (l *listener) runUntilSignal() (code int, received os.Signal) {
	ctx, cancel := context.WithCancel(l.alive)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case received = <-l.Signals:
			cancel()
		case <-ctx.Done():
		}
	})
	code = l.run(ctx)
	cancel()
	watcher.Wait()
	return code, received
}

func (l *listener) run(ctx context.Context) int {
	if l.jitConfig() == "" {
		l.complain("An error occurred: Not configured. Run config.(sh/cmd) to configure the runner.")
		return listenerFatal
	}
	var err error
	if l.identity, err = parseJITConfig(l.jitConfig()); err != nil {
		l.complain("%s", configError(err))
		return listenerFatal
	}
	if code, connected := l.connect(ctx); !connected {
		return code
	}
	l.say("Current runner version: '%s'", l.Version)
	l.say("%s: Listening for Jobs", timestamp())

	answer, status, err := l.call(ctx, callListen, "")
	switch {
	case status == http.StatusOK:
		if !l.work(ctx, answer.Job) {
			return exitKilled
		} else if ctx.Err() != nil {
			return 0
		}
	case ctx.Err() != nil:
		l.exiting()
		return 0
	case status == refusedVersion && !l.since(333):
		l.complain("An error occured: "+outdatedFormat, l.Version) //nolint:misspell // The runner's own.
		return listenerFatal
	case status == refusedVersion:
		l.complain("An error occurred: "+outdatedFormat, l.Version)
		if l.Getenv("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE") == "1" {
			return exitOutdated
		}
		return listenerFatal
	case err != nil:
		l.complain("An error occurred: %v", err)
		return listenerFatal
	case !l.since(336):
		l.complain("An error occurred: " + notFoundMessage)
		return listenerFatal
	default:
		l.complain("The runner no longer exists on the server. Cleaning up local configuration.")
	}
	if l.alive.Err() == nil {
		l.say("√ Removed .credentials")
		l.say("√ Removed .runner")
	}
	return 0
}

func configError(err error) string {
	if errors.As(err, new(base64.CorruptInputError)) {
		return "The input is not a valid Base-64 string as it contains a non-base 64 character, " +
			"more than two padding characters, or an illegal character among the padding characters."
	}
	return "An error occurred: " + err.Error()
}

// exiting answers a signal, first as run.sh and then as the listener.
func (l *listener) exiting() {
	if l.alive.Err() == nil {
		fmt.Fprintln(l.Stdout, "Exiting runner...")
		l.say("Exiting...")
	}
}

func (l *listener) connect(ctx context.Context) (code int, connected bool) {
	began := time.Now()
	greet := sync.OnceFunc(func() { l.say("\n√ Connected to GitHub\n") })
	for retried := false; ; retried = true {
		_, status, err := l.call(ctx, callConnect, "")
		if err == nil {
			greet()
		}
		switch {
		case status == http.StatusOK:
			if retried {
				l.say("%s: Runner reconnected.", timestamp())
			}
			return 0, true
		case ctx.Err() != nil:
		case status == refusedGone:
			l.complain("Failed to create a session. The runner registration has been deleted from the server, please re-configure. " +
				"Runner registrations are automatically deleted for runners that have not connected to the service recently.")
			return listenerFatal, false
		case status == refusedConflict:
			l.complain("A session for this runner already exists.")
			if time.Since(began) >= conflictPatience {
				l.complain("Stop retry on SessionConflictException after retried for 240 seconds.")
				return listenerConflict, false
			}
		case status == refusedClock:
			l.complain("The local machine's clock may be out of sync with the server time by more than five minutes. " +
				"Please sync your clock with your domain or internet time and try again.")
			if time.Since(began) >= clockPatience {
				return listenerFatal, false
			}
		}
		if !retried && ctx.Err() == nil {
			l.complain("%s: Runner connect error: %s. Retrying until reconnected.", timestamp(), connectError(status, err))
		}
		if !timers.Sleep(ctx, retryInterval) {
			l.exiting()
			return 0, false
		}
	}
}

func connectError(status int, err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "The SSL connection could not be established, see inner exception."
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Sprintf("Connection refused (%s)", dial.Addr)
	}
	switch {
	case err != nil:
		return err.Error()
	case status == refusedClock:
		return skewMessage
	}
	return "Error: " + http.StatusText(status)
}

// work runs a job, and reports whether the listener outlived it.
func (l *listener) work(ctx context.Context, j Job) (alive bool) {
	l.say("%s: Running job: %s", timestamp(), j.Name)
	for _, line := range j.Output {
		fmt.Fprintln(l.Stdout, line)
	}
	// The held call outlasts a signal, since to hang up would be to vanish unheard.
	held, hangUp := context.WithCancel(l.alive)
	verdict := make(chan string, 1)
	var holder sync.WaitGroup
	defer holder.Wait()
	defer hangUp()
	holder.Go(func() {
		answer, _, _ := l.call(held, callWork, "")
		verdict <- answer.Verdict
	})

	var conclusion string
	select {
	case conclusion = <-verdict:
	case <-ctx.Done():
	}
	var err error
	if conclusion == conclusionSuccess && l.Steps != nil {
		if err = l.Steps(ctx, j); err != nil {
			conclusion = conclusionFailure
		}
	}
	result, code := resultOf(conclusion), workerExits[conclusion]
	switch {
	case l.alive.Err() != nil:
		return false
	case errors.Is(err, ErrListenerKilled):
		// A call that is refused ends the runner's connection, as its death would.
		_, _, _ = l.call(l.alive, callWork, "")
		return false
	case ctx.Err() != nil:
		l.exiting()
		conclusion, result, code = "", resultOf(conclusionCancelled), 0
	case errors.Is(err, ErrWorkerKilled):
		conclusion, code = "", exitKilled
	case err != nil:
		fmt.Fprintf(l.Stdout, "[WORKER %s ERR  StepsRunner] %v\n", timestamp(), err)
	}
	if code != 0 {
		l.trace("INFO JobDispatcher", fmt.Sprintf("Worker finished for job %s. Code: %d", newUUID(), code))
	}
	l.say("%s: Job %s completed with result: %s", timestamp(), j.Name, result)
	_, _, _ = l.call(l.alive, callReport, conclusion)
	return true
}

// workerExits are the exit codes of a worker that ended its job by itself.
var workerExits = map[string]int{conclusionSuccess: 100, conclusionFailure: 102}

func (l *listener) call(ctx context.Context, name, conclusion string) (answer standInAnswer, status int, err error) {
	body := encode(standInCall{Version: l.Version, Clock: time.Now(), Conclusion: conclusion})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.server+l.id+"/"+name, bytes.NewReader(body))
	if err != nil {
		return answer, 0, err
	}
	req.Header.Set("Authorization", "Bearer "+l.key)
	resp, err := l.Transport.RoundTrip(req)
	if err != nil {
		return answer, 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
			return answer, 0, err
		}
	}
	return answer, resp.StatusCode, nil
}
