package mtls_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/runnerkit/runnerkit/registration/mtls"
)

func Example() {
	ca, err := mtls.NewCA()
	if err != nil {
		log.Fatal(err)
	}
	credentials, err := ca.Issue(context.Background(), mtls.Request{Name: "runner-1"})
	if err != nil {
		log.Fatal(err)
	}

	// The runner's end. A real one calls mtls.ServerConfigFromEnv.
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "hello from ", r.TLS.ServerName)
	}))
	if server.TLS, err = credentials.ServerConfig(); err != nil {
		log.Fatal(err)
	}
	server.StartTLS()
	defer server.Close()

	// A rotation breaks no credentials that were issued before it.
	if err := ca.Rotate(); err != nil {
		log.Fatal(err)
	}

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: credentials.Client}}
	response, err := client.Get(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	greeting, err := io.ReadAll(response.Body)
	fmt.Println(string(greeting), err)
	// Output: hello from runner-1 <nil>
}
