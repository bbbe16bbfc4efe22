// Package testserver is a server runner for tests. GET /name answers with the
// runner's name, and GET /exit ends the server with code 7.
// On SIGTERM it prints "saved" and exits.
//
// With --tls-secret-name it starts as tf-runner does: it fetches a Secret through
// the Kubernetes API, insists on four keys and on PKCS#1, and ignores SIGTERM.
package testserver

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

// Main runs the server, and never returns.
func Main() {
	flags := flag.NewFlagSet("testserver", flag.ExitOnError)
	port := flags.String("grpc-port", os.Getenv(runner.EnvPort), "the port")
	secret := flags.String("tls-secret-name", "", "the Secret with the credentials")
	_ = flags.Parse(os.Args[1:])

	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	config, err := mtls.ServerConfigFromEnv()
	if *secret != "" {
		config, err = configFromSecret(*secret)
	} else {
		go func() {
			<-terminated
			fmt.Println("saved")
			os.Exit(0)
		}()
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("serving as", os.Getenv(runner.EnvName))
	mux := http.NewServeMux()
	mux.HandleFunc("/name", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, os.Getenv(runner.EnvName)) })
	mux.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) {
		fmt.Println("giving up")
		os.Exit(7)
	})
	log.Fatal((&http.Server{Addr: ":" + *port, Handler: mux, TLSConfig: config}).ListenAndServeTLS("", ""))
}

func configFromSecret(name string) (*tls.Config, error) {
	data, err := fetchSecret(name)
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"ca.key", "tls.key"} {
		block, _ := pem.Decode(data[key])
		if block == nil {
			return nil, fmt.Errorf("the Secret has no %s", key)
		}
		if _, err := x509.ParsePKCS1PrivateKey(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return mtls.Credentials{
		CA: string(data["ca.crt"]), Certificate: string(data["tls.crt"]), Key: registration.NewSecret(string(data["tls.key"])),
	}.ServerConfig()
}

func fetchSecret(name string) (map[string][]byte, error) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, tokenErr := os.ReadFile(account + "token")
	ca, caErr := os.ReadFile(account + "ca.crt")
	host := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequest(http.MethodGet, "https://"+host+"/api/v1/namespaces/"+os.Getenv("POD_NAMESPACE")+"/secrets/"+name, nil)
	if err = errors.Join(tokenErr, caErr, err); err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get the Secret: %s", response.Status)
	}
	var secret struct{ Data map[string][]byte }
	err = json.NewDecoder(response.Body).Decode(&secret)
	return secret.Data, err
}
