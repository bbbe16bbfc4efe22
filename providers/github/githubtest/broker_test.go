package githubtest_test

import (
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

// program makes the calls of GitHub's runner. The end-to-end tests run the real one.
type program struct {
	client
	broker string
}

// requestToken signs a request with the key in a config, and returns the broker's URL too.
func requestToken(c client, config string) (token answer, broker string) {
	var (
		files       map[string][]byte
		settings    struct{ ServerURLV2 string }
		credentials struct {
			Data struct{ ClientID, AuthorizationURL string }
		}
		numbers struct{ Modulus, Exponent, D, P, Q []byte }
	)
	data, err := base64.StdEncoding.DecodeString(config)
	require.NoError(c.t, err)
	require.NoError(c.t, json.Unmarshal(data, &files))
	require.NoError(c.t, json.Unmarshal(files[".runner"], &settings))
	require.NoError(c.t, json.Unmarshal(files[".credentials"], &credentials))
	require.NoError(c.t, json.Unmarshal(files[".credentials_rsaparams"], &numbers))
	number := func(b []byte) *big.Int { return new(big.Int).SetBytes(b) }
	key := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: number(numbers.Modulus), E: int(number(numbers.Exponent).Int64())},
		D:         number(numbers.D), Primes: []*big.Int{number(numbers.P), number(numbers.Q)},
	}
	claims := jwt.RegisteredClaims{Subject: credentials.Data.ClientID, NotBefore: jwt.NewNumericDate(time.Now())}
	assertion, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key)
	require.NoError(c.t, err)
	return c.do("POST", credentials.Data.AuthorizationURL, "%s", url.Values{"client_assertion": {assertion}}.Encode()), settings.ServerURLV2
}

func connect(c client, config string) program {
	token, broker := requestToken(c, config)
	p := program{c.as(token.text("access_token")), broker}
	require.Equal(c.t, 200, p.do("POST", broker+"session", "{}").status)
	return p
}

func (p program) poll(status string) answer { return p.get(p.broker + "message?status=" + status) }

// acquire takes the next job, and returns the URL of its run service.
func (p program) acquire() string {
	var request struct {
		URL string `json:"run_service_url"`
	}
	require.NoError(p.t, json.Unmarshal([]byte(p.poll("Online").text("body")), &request))
	require.Equal(p.t, 200, p.do("POST", request.URL+"acquirejob", "{}").status)
	return request.URL
}

func TestRunnerIsToldOnceOfACancellationAndItsLogIsKept(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		_, config := c.register("a")
		p := connect(c, config)
		assert.Equal(t, 409, p.do("POST", p.broker+"session", "{}").status)
		assert.Equal(t, 202, p.poll("Online").status)
		id := c.Queue(githubtest.Job{Labels: linux, Steps: []string{"make"}})[0]
		run := p.acquire()
		assert.Equal(t, 401, c.do("POST", run+"renewjob", "{}").status, "only the runner may")

		c.Cancel(id)
		assert.Equal(t, "JobCancellation", p.poll("Busy").text("messageType"))
		assert.Equal(t, 202, p.poll("Busy").status)
		upload := p.do("POST", run+"twirp/results/GetJobLogsSignedBlobURL", "{}").text("logs_url")
		block := strings.Repeat("x", 2<<20)
		for _, part := range []string{"\ufeff" + block, "end"} {
			require.Equal(t, 201, c.do("PUT", upload+"&comp=appendblock", "%s", part).status)
		}
		require.Equal(t, 200, p.do("POST", run+"completejob", `{"conclusion":"canceled","stepResults":[{}]}`).status)

		job := c.Job(id)
		assert.Equal(t, "cancelled", job.Conclusion)
		assert.Equal(t, "end", strings.TrimPrefix(job.Log, block))
		assert.Equal(t, 1, c.Record().Cancelled)
		assert.Equal(t, 202, p.poll("Online").status, "a runner that is about to exit is not told that it is gone")
		refused, _ := requestToken(c, config)
		assert.Equal(t, "invalid_client", refused.text("error"))
	})
}

func TestRunnerThatFallsSilentLosesItsJob(t *testing.T) {
	bubble(t, githubtest.Config{}, func(t *testing.T, c client) {
		_, config := c.register("a")
		p := connect(c, config)
		id := c.Queue(githubtest.Job{Labels: linux})[0]
		run := p.acquire()
		for range 5 {
			p.poll("Busy")
		}
		assert.False(t, c.Job(id).Killed)

		time.Sleep(2 * time.Minute)
		assert.True(t, c.Job(id).Killed)
		assert.Equal(t, 404, p.do("POST", run+"completejob", `{"conclusion":"succeeded","stepResults":[{}]}`).status)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, "failure", c.Job(id).Conclusion)
	})
}
