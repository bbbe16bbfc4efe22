// Package tfrunner is a preset that leases the stock tf-runner of
// flux-iac/tofu-controller on Kubernetes, without that controller.
//
// Give [LeaseConfig] to the dispatcher and [PodTemplate] to the Kubernetes
// backend, and apply rbac.yaml from this directory in the runners' namespace. A
// lease's address and TLS config then suit a gRPC client of tf-runner's own
// protocol, which is not part of this library.
//
// tf-runner fetches its certificate through the API, so it may read every Secret
// in its namespace, and so may the code that it runs. None holds the CA's key or
// a client's, but give runners a namespace of their own, and one to each tenant.
package tfrunner

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/providers/direct"
	"github.com/runnerkit/runnerkit/registration/mtls"
	"github.com/runnerkit/runnerkit/runner"
)

const (
	image = "ghcr.io/flux-iac/tf-runner:v0.16.5"
	port  = 30000
	user  = 65532
	home  = "/home/runner"
	// stopGrace outlasts the 60 seconds that tf-runner gives an interrupted
	// OpenTofu. It is always spent in full, since SIGTERM does not end tf-runner.
	stopGrace = 90 * time.Second
)

// LeaseConfig returns the settings of a pool of tf-runner v0.16.5, to which a
// caller may add labels, an issuer or a time limit. The pool's template can name
// another image, and add flags in Args; it must keep the port.
func LeaseConfig() direct.LeaseConfig {
	return direct.LeaseConfig{
		Runner: runner.Template{
			Image:   image,
			Args:    []string{"--grpc-port", strconv.Itoa(port)},
			Port:    port,
			Env:     map[string]string{"HOME": home},
			Volumes: []runner.Volume{{Name: "temp", Path: "/tmp"}, {Name: "home", Path: home}},
		},
		RSA:       true,
		Deliver:   deliver,
		StopGrace: stopGrace,
	}
}

// deliver adds the fourth key on which tf-runner insists. It parses ca.key but
// never uses it, so the runner's own key serves as the decoy.
func deliver(name string, credentials mtls.Credentials) (runner.Template, error) {
	template, err := direct.AsSecret("--tls-secret-name")(name, credentials)
	template.Files = append(template.Files, runner.File{Path: "ca.key", Secret: credentials.Key})
	return template, err
}

// PodTemplate returns what tf-runner needs of its pod: the service account
// "tf-runner" with its token, and its namespace in a variable. It meets the
// restricted Pod Security Standard, and has a read-only root file system.
func PodTemplate() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		ServiceAccountName:           "tf-runner",
		AutomountServiceAccountToken: new(true),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(user)),
			RunAsGroup:     new(int64(user)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: "runner",
			Env: []corev1.EnvVar{{
				Name:      "POD_NAMESPACE",
				ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}},
			}},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}}
}
