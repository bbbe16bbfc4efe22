package runnertest

import (
	"fmt"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// probe is a behaviour of the one script that the Backend suite runs. Each tells
// its result by its exit code, since a backend need not keep logs.
type probe string

const (
	// probeInspect checks what it was given, and prints it.
	probeInspect probe = "inspect"
	// probeDie is killed by a signal at once.
	probeDie probe = "die"
	// probeGraceful runs until the first SIGTERM.
	probeGraceful probe = "graceful"
	// probeStubborn runs until the second SIGTERM, as an agent with a job does.
	probeStubborn probe = "stubborn"
)

const (
	exitInspected = 3
	exitStopped   = 7
	exitKilled    = 137

	probeStarted  = "probe started"
	probeSignaled = "probe signaled"

	// awkwardText changes if a shell, Kubernetes or a careless quoting touches it.
	awkwardText = `$(PROBE_MODE) $PROBE_MODE ${HOME} $$ %s "a" 'b' \n; *`
	probeSecret = "s3cret-in-a-variable"
	probeKey    = "s3cret-in-a-file"
	// managerOnly is a variable of the test's process, and stands for an admin credential.
	managerOnly = "PROBE_MANAGER_ONLY"
)

// probeScript needs only a POSIX shell and sleep. It compares lengths, because an
// expansion would change a literal in the script just as it changes the value.
// As process 1 of a container it cannot kill itself, hence the exit after kill.
const probeScript = `
signals=0
on_term() {
	signals=$((signals + 1))
	echo '` + probeSignaled + `'
	if [ "$PROBE_MODE" = graceful ] || [ "$signals" -gt 1 ]; then exit 7; fi
}
fail() { echo "wrong: $2"; exit "$1"; }
trap on_term TERM
echo '` + probeStarted + `'
case $PROBE_MODE in
inspect)
	[ "$RUNNERKIT_NAME" = "$PROBE_NAME" ] || fail 11 RUNNERKIT_NAME
	[ "${#PROBE_TEXT}" = "$PROBE_LENGTH" ] || fail 12 "Env: $PROBE_TEXT"
	[ "$#" = 2 ] && [ "$1" = "$PROBE_TEXT" ] && [ -z "$2" ] || fail 13 "Args: $*"
	[ "${#PROBE_SECRET}" = "$PROBE_SECRET_LENGTH" ] || fail 14 Secrets
	IFS= read -r text <"$RUNNERKIT_FILES/dir/plain.txt"
	[ "$text" = "$PROBE_TEXT" ] || fail 15 "File.Content: $text"
	IFS= read -r key <"$PROBE_KEY_FILE"
	[ "${#key}" = "$PROBE_KEY_LENGTH" ] || fail 16 "File.Secret or File.PathEnv"
	"$RUNNERKIT_FILES/tool" || fail 17 File.Executable
	[ -z "$` + managerOnly + `" ] || fail 19 "the Manager's own environment reached the runner"
	echo "to standard error" >&2
	echo "variable $PROBE_SECRET"
	echo "file $key"
	printf 'text %s\n' "$PROBE_TEXT"
	exit 3;;
die)
	kill -KILL $$
	exit 137;;
esac
[ -z "$PROBE_SERVER" ] || [ -n "$RUNNERKIT_PORT" ] || fail 18 RUNNERKIT_PORT
seconds=0
while [ "$seconds" -lt 900 ]; do
	sleep 1 >/dev/null 2>&1 &
	wait $!
	seconds=$((seconds + 1))
done
`

// probeCodes explains a failed inspection where there is no log to read.
const probeCodes = "11: RUNNERKIT_NAME, 12: Env, 13: Args, 14: Secrets, which need Reveal, 15: File.Content, " +
	"16: File.Secret or PathEnv, 17: File.Executable, 18: RUNNERKIT_PORT, " +
	"19: the Manager's own environment reached the runner"

func (p probe) template(name string) runner.Template {
	t := runner.Template{
		Command: []string{"/bin/sh", "-c", probeScript, "probe"},
		Env:     map[string]string{"PROBE_MODE": string(p)},
		Secrets: map[string]registration.Secret{"PROBE_SECRET": registration.NewSecret(probeSecret)},
	}
	if p != probeInspect {
		return t
	}
	return t.Merge(runner.Template{
		Args: []string{awkwardText, ""},
		Env: map[string]string{
			"PROBE_NAME": name, "PROBE_TEXT": awkwardText, "PROBE_LENGTH": fmt.Sprint(len(awkwardText)),
			"PROBE_SECRET_LENGTH": fmt.Sprint(len(probeSecret)), "PROBE_KEY_LENGTH": fmt.Sprint(len(probeKey)),
		},
		Files: []runner.File{
			{Path: "dir/plain.txt", Content: awkwardText + "\n"},
			{Path: "key", Secret: registration.NewSecret(probeKey), PathEnv: []string{"PROBE_KEY_FILE"}},
			{Path: "tool", Content: "#!/bin/sh\nexit 0\n", Executable: true},
		},
	})
}
