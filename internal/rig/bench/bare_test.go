//go:build unix

package bench

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/rig/testbed"
	"github.com/runnerkit/runnerkit/providers/github/githubtest"
)

// bareClient is the least that gets a scale set's jobs their pods: it shares no
// code with the library, keeps no record, retries nothing and limits nothing.
type bareClient struct {
	b         *testing.B
	http      *http.Client
	cluster   *rest.RESTClient
	namespace string
	// capacity is what a poll tells GitHub.
	capacity int

	setURL, adminAuth string
	session           struct{ MessageQueueURL, MessageQueueAccessToken string }
}

func newBareClient(b *testing.B, github, set string, connection *rest.Config, namespace string) *bareClient {
	c := &bareClient{b: b, namespace: namespace, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	b.Cleanup(c.http.CloseIdleConnections)

	var registration, admin struct{ URL, Token string }
	var created struct{ ID int }
	require.NoError(b, c.call(http.MethodPost, github+"/api/v3/orgs/acme/actions/runners/registration-token",
		"Bearer "+githubtest.DefaultToken, "", &registration))
	require.NoError(b, c.call(http.MethodPost, github+"/api/v3/actions/runner-registration", "RemoteAuth "+registration.Token,
		fmt.Sprintf(`{"url": %q, "runner_event": "register"}`, github+"/acme"), &admin))
	sets := strings.TrimSuffix(admin.URL, "/") + "/_apis/runtime/runnerscalesets"
	c.adminAuth = "Bearer " + admin.Token
	require.NoError(b, c.call(http.MethodPost, sets+apiVersion, c.adminAuth,
		fmt.Sprintf(`{"name": %q, "runnerGroupId": 1, "labels": [{"type": "System", "name": %[1]q}]}`, set), &created))
	c.setURL = sets + "/" + strconv.Itoa(created.ID)
	require.NoError(b, c.call(http.MethodPost, c.setURL+"/sessions"+apiVersion, c.adminAuth, `{"ownerName": "bare"}`, &c.session))

	scheme := runtime.NewScheme()
	require.NoError(b, corev1.AddToScheme(scheme))
	config := rest.CopyConfig(connection)
	config.APIPath, config.GroupVersion, config.QPS = "/api", &corev1.SchemeGroupVersion, -1
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeProtobuf, serializer.NewCodecFactory(scheme).WithoutConversion()
	var err error
	c.cluster, err = rest.RESTClientFor(config)
	require.NoError(b, err)
	return c
}

const apiVersion = "?api-version=6.0-preview"

func (c *bareClient) call(method, url, auth, body string, result any) error {
	req, err := http.NewRequestWithContext(c.b.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", auth)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json; api-version=6.0-preview")
	req.Header.Set("X-ScaleSetMaxCapacity", strconv.Itoa(c.capacity))
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return cmp.Or(err, fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, answer))
	}
	if result == nil || len(answer) == 0 {
		return nil
	}
	return json.Unmarshal(bytes.TrimPrefix(answer, []byte("\uFEFF")), result)
}

// serve polls until so many jobs are assigned, and then starts a pod like model for each.
func (c *bareClient) serve(model *corev1.Pod, jobs int) (wait func() error) {
	c.capacity = jobs
	queueAuth := "Bearer " + c.session.MessageQueueAccessToken
	queue, query, _ := strings.Cut(c.session.MessageQueueURL, "?")
	var calls errgroup.Group
	calls.Go(func() error {
		for {
			var message struct {
				MessageID  int
				Statistics struct{ TotalAssignedJobs int }
			}
			if err := c.call(http.MethodGet, c.session.MessageQueueURL, queueAuth, "", &message); err != nil {
				return err
			}
			due := message.Statistics.TotalAssignedJobs == jobs
			for i := 0; due && i < jobs; i++ {
				calls.Go(func() error { return c.start(model) })
			}
			err := c.call(http.MethodDelete, fmt.Sprintf("%s/%d?%s", queue, message.MessageID, query), queueAuth, "", nil)
			if err != nil || due {
				return err
			}
		}
	})
	return calls.Wait
}

func (c *bareClient) start(model *corev1.Pod) error {
	name := testbed.Name("bare")
	var made struct{ EncodedJITConfig string }
	err := c.call(http.MethodPost, c.setURL+"/generatejitconfig"+apiVersion, c.adminAuth, fmt.Sprintf(`{"name": %q, "workFolder": "_work"}`, name), &made)
	if err != nil {
		return err
	}
	pod := model.DeepCopy()
	pod.ObjectMeta = metav1.ObjectMeta{Name: name}
	secret := &corev1.Secret{ObjectMeta: pod.ObjectMeta, StringData: map[string]string{"config": made.EncodedJITConfig}}
	if err := c.cluster.Post().Namespace(c.namespace).Resource("secrets").Body(secret).Do(c.b.Context()).Error(); err != nil {
		return err
	}
	return c.cluster.Post().Namespace(c.namespace).Resource("pods").Body(pod).Do(c.b.Context()).Error()
}
