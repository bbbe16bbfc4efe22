package kubernetes_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"

	"github.com/runnerkit/runnerkit/internal/rig/testbed/kubetest"
	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/backends/kubernetes"
)

const leaseDuration = 15 * time.Second

// leaseServer stores one Lease by the API's rules, so that elections can run in virtual time.
type leaseServer struct {
	codec *protobuf.Serializer

	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	leaders atomic.Int32
}

func newLeaseServer() *leaseServer {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{})
	return &leaseServer{codec: protobuf.NewSerializer(scheme, scheme)}
}

func (s *leaseServer) serve(req *http.Request) (status int) {
	sent := new(coordinationv1.Lease)
	if req.Body != nil {
		body, _ := io.ReadAll(req.Body)
		if _, _, err := s.codec.Decode(body, nil, sent); err != nil {
			return http.StatusBadRequest
		}
	}
	switch {
	case s.lease == nil && req.Method != http.MethodPost:
		return http.StatusNotFound
	case req.Method == http.MethodGet:
		return http.StatusOK
	case s.lease != nil && sent.ResourceVersion != s.lease.ResourceVersion:
		return http.StatusConflict
	}
	s.version++
	s.lease, sent.ResourceVersion = sent, strconv.Itoa(s.version)
	sent.SetGroupVersionKind(coordinationv1.SchemeGroupVersion.WithKind("Lease"))
	return http.StatusOK
}

func (s *leaseServer) RoundTrip(req *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var body bytes.Buffer
	response := &http.Response{StatusCode: s.serve(req), Header: http.Header{}, Body: io.NopCloser(&body)}
	if response.StatusCode != http.StatusOK {
		return response, nil
	}
	response.Header.Set("Content-Type", runtime.ContentTypeProtobuf)
	return response, s.codec.Encode(s.lease, &body)
}

// candidate campaigns as a Manager does: again after each loss.
type candidate struct {
	leads, cutOff, losesAnAnswer, stalls atomic.Bool
	stop                                 func()
}

// campaign fails the test if two candidates ever lead at once. After a stop, the lead lasts for windDown.
func (s *leaseServer) campaign(t *testing.T, windDown time.Duration) *candidate {
	c := new(candidate)
	elector, err := kubernetes.NewElector(kubernetes.ElectorConfig{Namespace: "ci", REST: &rest.Config{
		Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			if c.stalls.Swap(false) {
				time.Sleep(40 * time.Second) // As a credential plugin does, whatever the context.
				return nil, req.Context().Err()
			}
			if c.cutOff.Load() {
				<-req.Context().Done()
				return nil, req.Context().Err()
			}
			response, err := s.RoundTrip(req)
			if c.losesAnAnswer.Swap(false) {
				return nil, errors.New("the answer was lost")
			}
			return response, err
		}),
	}})
	require.NoError(t, err)
	c.stop = background(t, func(ctx context.Context) {
		for ctx.Err() == nil {
			_ = elector.Lead(ctx, "acme", func(ctx context.Context) {
				assert.EqualValues(t, 1, s.leaders.Add(1), "leaders at once")
				c.leads.Store(true)
				<-ctx.Done()
				time.Sleep(windDown)
				c.leads.Store(false)
				s.leaders.Add(-1)
			})
		}
	})
	synctest.Wait()
	return c
}

func TestStandbyLeadsWithinTheLeaseWheneverTheLeaderDies(t *testing.T) {
	for offset := time.Duration(0); offset < 2*time.Second; offset += 170 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			server := newLeaseServer()
			leader := server.campaign(t, 0)
			time.Sleep(offset / 2)
			first, second := server.campaign(t, 0), server.campaign(t, 0)
			time.Sleep(time.Minute + offset/2)
			require.True(t, leader.leads.Load())

			leader.cutOff.Store(true)
			time.Sleep(leaseDuration)
			assert.False(t, leader.leads.Load())
			assert.NotEqual(t, first.leads.Load(), second.leads.Load())
		})
	}
}

func TestLeadIsHeldUntilActReturnsAndThenHandedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		leader, standby := server.campaign(t, 4*leaseDuration), server.campaign(t, 0)
		leader.stop()
		time.Sleep(2 * time.Second)
		assert.True(t, standby.leads.Load())
	})
}

func TestLeaderRidesOutARenewalThatLosesItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		leader := server.campaign(t, 0)
		leader.losesAnAnswer.Store(true)
		for range 60 {
			time.Sleep(time.Second)
			require.True(t, leader.leads.Load())
		}
	})
}

func TestLeadEndsInTimeThoughACallIgnoresItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		leader, standby := server.campaign(t, 0), server.campaign(t, 0)
		leader.stalls.Store(true)
		time.Sleep(leaseDuration)
		assert.False(t, leader.leads.Load())
		assert.True(t, standby.leads.Load())
		time.Sleep(time.Minute)
	})
}

func TestDeletedLeaseNeverGivesTwoLeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newLeaseServer()
		leader, standby := server.campaign(t, 0), server.campaign(t, 0)
		time.Sleep(100 * time.Millisecond)
		server.mu.Lock()
		server.lease = nil
		server.mu.Unlock()
		time.Sleep(leaseDuration)
		assert.NotEqual(t, leader.leads.Load(), standby.leads.Load())
	})
}

func TestElectorSaysThatItLacksTheRight(t *testing.T) {
	t.Parallel()
	elector, err := kubernetes.NewElector(kubernetes.ElectorConfig{Namespace: "default", REST: kubetest.New(t).REST})
	require.NoError(t, err)
	assert.ErrorIs(t, elector.Lead(t.Context(), "acme", func(context.Context) { t.Error("it leads") }), runner.ErrUnauthorized)
}
