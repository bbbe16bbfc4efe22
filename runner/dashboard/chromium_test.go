package dashboard_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience bounds each wait for the browser.
const patience = time.Minute

// params are those of a DevTools command, whose shape varies with the method.
type params map[string]any

// browser drives one tab of headless Chromium, by the DevTools protocol over a
// pair of pipes. The few commands needed do not warrant a client's dependencies.
type browser struct {
	t        *testing.T
	commands *os.File
	answers  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int
	// complaints are uncaught exceptions and logged errors, such as a breach of the CSP.
	complaints []string
}

func needBrowser(t *testing.T) {
	if os.Getenv("RUNNERKIT_TEST_BROWSER") != "1" {
		t.Skip("needs chromium on PATH: set RUNNERKIT_TEST_BROWSER=1")
	}
}

func newBrowser(t *testing.T) *browser {
	// Chromium's helper processes may write here as they exit, which would fail t.TempDir.
	profile, err := os.MkdirTemp("", "runnerkit-chromium")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // It will not start as root otherwise.
	}
	theirInput, commands, err := os.Pipe()
	require.NoError(t, err)
	defer theirInput.Close()
	answers, theirOutput, err := os.Pipe()
	require.NoError(t, err)
	defer theirOutput.Close()
	cmd := exec.Command("chromium", append(args, "about:blank")...)
	cmd.ExtraFiles = []*os.File{theirInput, theirOutput}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = commands.Close() // Chromium exits at the end of its input.
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		_ = answers.Close()
	})

	b := &browser{t: t, commands: commands, answers: answers, reader: bufio.NewReader(answers)}
	target := b.call("Target.createTarget", params{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	b.call("Runtime.enable", nil)
	b.call("Log.enable", nil)
	return b
}

// result has the fields of every answer that is read.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
	ExceptionDetails    json.RawMessage
	Nodes               []struct {
		Ignored    bool
		Role, Name struct{ Value string }
	}
}

func (b *browser) call(method string, p params) result {
	b.t.Helper()
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.lastID, b.session, method, p})
	require.NoError(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	require.NoError(b.t, err)
	require.NoError(b.t, b.answers.SetReadDeadline(time.Now().Add(patience)))
	for {
		frame, err := b.reader.ReadBytes(0)
		require.NoError(b.t, err, method)
		var message struct {
			ID            int
			Method        string
			Params, Error json.RawMessage
			Result        result
		}
		require.NoError(b.t, json.Unmarshal(frame[:len(frame)-1], &message))
		if message.ID == b.lastID {
			require.Empty(b.t, string(message.Error), method)
			return message.Result
		}
		if message.Method == "Runtime.exceptionThrown" || message.Method == "Log.entryAdded" && bytes.Contains(message.Params, []byte(`"level":"error"`)) {
			b.complaints = append(b.complaints, string(message.Params))
		}
	}
}

// open loads the dashboard at url for the test t, which fails if the page has any complaint.
func (b *browser) open(t *testing.T, url string) {
	b.t, b.complaints = t, nil
	t.Cleanup(func() {
		b.navigate("about:blank")
		assert.Empty(t, b.complaints)
	})
	b.resize(1280, 900)
	b.prefer("light")
	b.navigate(url)
	b.await(`$("#pools li")`)
}

// expectRefusals excuses the errors that the browser logs for refused requests. It follows open.
func (b *browser) expectRefusals(t *testing.T) {
	t.Cleanup(func() {
		b.navigate("about:blank")
		b.complaints = slices.DeleteFunc(b.complaints, func(complaint string) bool { return strings.Contains(complaint, "responded with a status of") })
	})
}

// navigate returns once the old page is gone, since a new one commits before the answer.
func (b *browser) navigate(url string) { b.call("Page.navigate", params{"url": url}) }

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) prefer(theme string) {
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": theme}}})
}

// eval returns a JavaScript expression's value as a string. $ and $$ query the page.
func (b *browser) eval(expression string) (value string) {
	b.t.Helper()
	const queries = `const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];`
	answer := b.call("Runtime.evaluate", params{"expression": "{" + queries + "String(" + expression + ")}"})
	require.Empty(b.t, string(answer.ExceptionDetails), expression)
	require.NoError(b.t, json.Unmarshal(answer.Result.Value, &value))
	return value
}

func (b *browser) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); b.eval("Boolean("+condition+")") != "true"; time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			require.Fail(b.t, "never true: "+condition, "%s\n%s", b.complaints, b.eval("document.body.innerText"))
		}
	}
}

func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await(`$("` + selector + `")?.innerText.includes(` + strconv.Quote(text) + `)`)
}

// update has the page ask now, as it does when its tab is shown again, which saves a test the wait for the next poll.
func (b *browser) update() { b.eval(`document.dispatchEvent(new Event("visibilitychange"))`) }

// enter gives a control a value, as typing or choosing would.
func (b *browser) enter(selector, value string) {
	b.eval(`($("` + selector + `").value = "` + value + `", $("` + selector + `").dispatchEvent(new Event("input")))`)
}

// press focuses an element, and presses a key.
func (b *browser) press(selector, key string) {
	b.eval(`$("` + selector + `").focus()`)
	down := params{"type": "keyDown", "key": key}
	if key == "Enter" {
		down["text"], down["windowsVirtualKeyCode"] = "\r", 13
	}
	b.call("Input.dispatchKeyEvent", down)
	b.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key})
}

// tap touches the middle of an element, and lets go.
func (b *browser) tap(selector string) {
	var at [2]float64
	middle := b.eval(`((box) => JSON.stringify([box.x + box.width / 2, box.y + box.height / 2]))($("` + selector + `").getBoundingClientRect())`)
	require.NoError(b.t, json.Unmarshal([]byte(middle), &at))
	b.call("Input.dispatchTouchEvent", params{"type": "touchStart", "touchPoints": []params{{"x": at[0], "y": at[1]}}})
	b.call("Input.dispatchTouchEvent", params{"type": "touchEnd", "touchPoints": []params{}})
}
