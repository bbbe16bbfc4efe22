package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIdleConnectionsGiveWayAndAJobsStreamDoesNot(t *testing.T) {
	const limit = 8
	open, finish := newConnections(limit), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/job" {
			hold(r)
			_ = http.NewResponseController(w).Flush()
			<-finish
		}
		_, _ = io.WriteString(w, "done")
	}))
	server.Config.ConnContext, server.Config.ConnState = open.admit, open.track
	server.Start()
	defer server.Close()
	job, err := server.Client().Get(server.URL + "/job")
	require.NoError(t, err)
	defer job.Body.Close()

	var idle []net.Conn
	for range 5 * limit {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		idle = append(idle, conn)
	}
	for _, conn := range idle[:4*limit] {
		_, err := conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	}
	health, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	require.NoError(t, health.Body.Close())
	close(finish)
	answer, err := io.ReadAll(job.Body)
	require.NoError(t, err)
	assert.Equal(t, "done", string(answer))
}

func TestOnlySoManyWebhooksAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reading, refused atomic.Int32
		slow, release := context.WithTimeout(t.Context(), 2*bodyTimeout)
		defer release()
		handler := limitBodies(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			reading.Add(1)
			<-slow.Done()
		}))
		var requests sync.WaitGroup
		for range 300 {
			requests.Go(func() {
				w := httptest.NewRecorder()
				if handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil)); w.Code == http.StatusServiceUnavailable {
					refused.Add(1)
				}
			})
		}
		requests.Wait()
		assert.EqualValues(t, maxBodies, reading.Load())
		assert.EqualValues(t, 300-maxBodies, refused.Load())
	})
}
