package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/runner"
)

// childVariable holds a childOrder, and makes the test binary run a Manager instead of tests.
const childVariable = "RUNNERKIT_E2E_CHILD"

type childOrder struct {
	Recipe recipe
	Site   site
}

// What a child is asked on its standard input. It answers each with its status.
const (
	askStatus = "status"
	askDrain  = "drain"
)

// recipe names a way to make a pool, which a child process can follow too.
type recipe string

var recipes = map[recipe]func(site) (runner.Pool, error){}

// newRecipe must initialize a package-level variable, so that it runs in the child as well.
// The pool is completed as by [site.complete].
func newRecipe(name recipe, build func(site) (runner.Pool, error)) recipe {
	recipes[name] = build
	return name
}

// child is a Manager in a process of its own.
type child struct {
	*bed
	cmd       *exec.Cmd
	questions io.WriteCloser
	answers   *json.Decoder
	log       bytes.Buffer
}

// spawn starts a Manager with one pool in a child process. Each child of a bed has
// the same name, and so adopts the runners of the one before.
func (b *bed) spawn(r recipe) *child {
	order, err := json.Marshal(childOrder{r, b.site})
	require.NoError(b.t, err)
	self, err := os.Executable()
	require.NoError(b.t, err)
	c := &child{bed: b, cmd: exec.CommandContext(b.t.Context(), self)}
	c.cmd.Env = append(os.Environ(), childVariable+"="+string(order))
	c.cmd.Stderr, c.cmd.WaitDelay = io.MultiWriter(&c.log, b.t.Output()), 10*time.Second
	c.questions, err = c.cmd.StdinPipe()
	require.NoError(b.t, err)
	answers, err := c.cmd.StdoutPipe()
	require.NoError(b.t, err)
	c.answers = json.NewDecoder(answers)
	b.dropRoot(c.cmd)
	require.NoError(b.t, c.cmd.Start())
	b.t.Cleanup(c.kill)
	return c
}

// Status returns that of the child's Manager.
func (c *child) Status() runner.Status { return c.ask(askStatus) }

// drain drains the Manager, and waits for the child's exit.
func (c *child) drain() {
	c.t.Helper()
	c.ask(askDrain)
	require.NoError(c.t, c.questions.Close())
	require.NoError(c.t, c.cmd.Wait())
}

// kill is kill -9. It returns once the child is dead.
func (c *child) kill() {
	if c.cmd.ProcessState == nil {
		_ = c.cmd.Process.Kill()
		_ = c.cmd.Wait()
		assert.NotContains(c.t, c.log.String(), "DATA RACE", "a killed child has no exit code to say so")
	}
}

func (c *child) ask(question string) (status runner.Status) {
	c.t.Helper()
	require.NoError(c.t, json.NewEncoder(c.questions).Encode(question))
	require.NoError(c.t, c.answers.Decode(&status), "the child has exited")
	return status
}

// runChild runs a Manager until standard input ends, as it does if the test dies.
func runChild(encoded string) error {
	var order childOrder
	if err := json.Unmarshal([]byte(encoded), &order); err != nil {
		return err
	}
	pool, poolErr := recipes[order.Recipe](order.Site)
	backend, backendErr := order.Site.newBackend()
	if err := errors.Join(poolErr, backendErr); err != nil {
		return err
	}
	m, err := order.Site.newManager(order.Site.complete(pool, backend), os.Stderr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- m.Run(ctx) }()
	err = answer(ctx, m)
	cancel()
	return errors.Join(err, <-ended)
}

func answer(ctx context.Context, m *runner.Manager) error {
	var question string
	for questions := json.NewDecoder(os.Stdin); questions.Decode(&question) == nil; {
		if question == askDrain {
			ctx, cancel := context.WithTimeout(ctx, patience)
			err := m.Drain(ctx)
			cancel()
			if err != nil {
				return err
			}
		}
		if err := json.NewEncoder(os.Stdout).Encode(m.Status()); err != nil {
			return err
		}
	}
	return nil
}
