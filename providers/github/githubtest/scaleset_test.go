package githubtest_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

const version = "?api-version=6.0-preview"

// listener has a scale set named linux, and a session on it.
type listener struct {
	admin, queue           client
	service, set, queueURL string
}

func listen(c client) *listener {
	registration := c.do("POST", runners+"/registration-token", "").text("token")
	exchanged := c.with("Authorization", "RemoteAuth "+registration).
		do("POST", api+"/actions/runner-registration", `{"url":"https://github.test/acme","runner_event":"register"}`)
	l := &listener{admin: c.as(exchanged.text("token")), service: exchanged.text("url") + "_apis/"}
	sets := l.service + "runtime/runnerscalesets"
	l.set = sets + "/" + l.admin.do("POST", sets+version, `{"name":"linux","runnerGroupId":1,"labels":[{"type":"System","name":"linux"}]}`).text("id")
	session := l.open()
	l.queue = c.as(session.text("messageQueueAccessToken")).with("Accept", "application/json; api-version=6.0-preview")
	l.queueURL = session.text("messageQueueUrl")
	return l
}

func (l *listener) open() answer {
	return l.admin.do("POST", l.set+"/sessions"+version, `{"ownerName":"me"}`)
}

func (l *listener) poll(capacity int) answer {
	return l.queue.with("X-ScaleSetMaxCapacity", fmt.Sprint(capacity)).get(l.queueURL)
}

func (l *listener) register(name string) answer {
	return l.admin.do("POST", l.set+"/generatejitconfig"+version, `{"name":%q}`, name)
}

type item struct {
	MessageType, Result, RunnerName string
	RunnerRequestID                 int64
}

// take acknowledges a message, and returns its items.
func (l *listener) take(message answer) (items []item) {
	require.NoError(l.queue.t, json.Unmarshal([]byte(message.text("body")), &items))
	require.Equal(l.queue.t, 204, l.queue.do("DELETE", strings.Replace(l.queueURL, "?", "/"+message.text("messageId")+"?", 1), "").status)
	return items
}

func TestMessagesComeAgainUntilAcknowledged(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		l, began := listen(c), time.Now()
		assert.Equal(t, 202, l.poll(60).status)
		assert.Equal(t, 50*time.Second, time.Since(began))

		time.AfterFunc(time.Second, func() { c.Queue(slices.Repeat([]githubtest.Job{{Labels: linux}}, 70)...) })
		first := l.poll(60)
		assert.Equal(t, "60", first.text("statistics", "totalAssignedJobs"), "no more than the capacity")
		assert.Equal(t, first.at("messageId"), l.poll(60).at("messageId"))
		assert.Len(t, l.take(first), 50)
		assert.Len(t, l.take(l.poll(60)), 10)
		assert.Len(t, l.take(l.poll(99)), 10)
	})
}

func TestOfferedJobRunsOnlyOnceAcquired(t *testing.T) {
	bubble(t, githubtest.Config{OfferJobs: true}, func(t *testing.T, c client) {
		l := listen(c)
		agent := l.service + "distributedtask/pools/0/agents/" + l.register("a").text("runner", "id") + version
		assert.Contains(t, l.register("a").text("typeName"), "AgentExistsException")
		require.NoError(t, c.Connect("a"))
		job := c.Queue(githubtest.Job{Labels: linux, Hold: true, Fail: true})[0]
		request := l.take(l.poll(1))[0].RunnerRequestID
		assert.Equal(t, "queued", c.Job(job).Status)
		assert.NotEmpty(t, l.admin.get(l.set+"/acquirablejobs"+version).at("value", 0, "acquireJobUrl"))

		assert.Equal(t, 401, l.admin.do("POST", l.set+"/acquirejobs"+version, "[%d]", request).status)
		assert.Equal(t, "1", l.queue.do("POST", l.set+"/acquirejobs"+version, "[%d,5]", request).text("count"))
		assert.Contains(t, l.admin.do("DELETE", agent, "").text("typeName"), "JobStillRunningException")
		c.Finish(job)
		assert.Equal(t, []item{
			{"JobAssigned", "", "", request}, {"JobStarted", "", "a", request}, {"JobCompleted", "failed", "a", request},
		}, l.take(l.poll(1)))
		assert.Contains(t, l.admin.do("DELETE", agent, "").text("typeName"), "AgentNotFoundException")
		assert.Empty(t, c.Record().Mistakes)
	})
}

func TestWithdrawnJobIsCancelledAndAssignedAgain(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		l := listen(c)
		c.Withdraw(c.Queue(githubtest.Job{Labels: linux})[0])
		message := l.poll(1)
		assert.Equal(t, "1", message.text("statistics", "totalAssignedJobs"))
		assert.Equal(t, []item{{MessageType: "JobAssigned"}, {MessageType: "JobCompleted", Result: "canceled"}, {MessageType: "JobAssigned"}}, l.take(message))
	})
}

func TestAbandonedSessionBlocksOthersUntilItExpires(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		l := listen(c)
		assert.Equal(t, 409, l.open().status)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, 200, l.open().status)
		assert.Contains(t, l.poll(1).text("typeName"), "SessionExpiredException")
		time.Sleep(time.Hour)
		assert.Equal(t, 401, l.poll(1).status)
	})
}

func TestJobsOutliveTheirScaleSet(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		l := listen(c)
		c.Queue(githubtest.Job{Labels: linux})
		c.DeleteScaleSet("linux")
		assert.Contains(t, l.poll(1).text("typeName"), "RunnerScaleSetNotFoundException")
		assert.Equal(t, "1", listen(c).poll(1).text("statistics", "totalAssignedJobs"))
	})
}

func BenchmarkFiveThousandJobs(b *testing.B) {
	for b.Loop() {
		c := newClient(b, githubtest.Config{})
		l := listen(c)
		c.Queue(slices.Repeat([]githubtest.Job{{Labels: linux}}, 5000)...)
		for i := range 5000 {
			config := l.register(fmt.Sprint("r", i)).text("encodedJITConfig")
			githubtest.StandIn{Args: []string{"--jitconfig", config}, Transport: c.Transport()}.Run(b.Context())
		}
		require.Equal(b, 5000, c.Record().Done)
	}
}
