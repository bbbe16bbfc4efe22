package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/runnerkit/runnerkit/internal/fields"
	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

// Config configures a [Backend]. The zero value uses the engine in DOCKER_HOST,
// or else the local one.
type Config struct {
	// Host is the engine's address, such as "unix:///var/run/docker.sock" or
	// "tcp://build.example:2376". Empty means DOCKER_HOST, or else the local socket.
	Host string
	// CertDir holds ca.pem, cert.pem and key.pem, for TLS to a tcp Host, whose
	// certificate is always verified. If both are empty it is DOCKER_CERT_PATH or,
	// with DOCKER_TLS_VERIFY set, ~/.docker.
	CertDir string
	// Client is a client of your own. It excludes Host and CertDir.
	Client client.APIClient

	// Platform picks the image's variant, such as "linux/arm64". Empty means the engine's own.
	Platform string
	// PullPolicy says when an image is pulled. Empty pulls one that the engine lacks,
	// and has starts refresh a pulled tag in the background, at most once a minute.
	PullPolicy PullPolicy
	// Registries are the credentials of private registries.
	Registries []Registry

	// ContainerConfig and HostConfig are the base of the runner's container, for
	// what a [runner.Template] cannot say, such as a user, a network or a bind mount.
	// To set one thing in both is an error. Their network settings also serve setup
	// containers and sidecars.
	ContainerConfig *container.Config
	HostConfig      *container.HostConfig
	// Customize may change each container before it is created, and an error from it
	// fails the start. It is called concurrently, and by the preflight too.
	Customize func(ctx context.Context, spec runner.Spec, c *Container) error

	// PublishIP is the address of the engine's host on which [runner.Template.Port]
	// is published. Zero means loopback for an engine on this machine, and every
	// address for another.
	PublishIP netip.Addr
	// MinFreeBytes is the free space in the engine's data directory under which no
	// runner is started. It applies where this process can see that directory. Zero
	// means 256 MiB, and a negative number sets no floor.
	MinFreeBytes int64
}

// PullPolicy says when an image is pulled.
type PullPolicy string

// The pull policies.
const (
	// PullIfNotPresent pulls an image that the engine lacks, and never refreshes it.
	PullIfNotPresent PullPolicy = "IfNotPresent"
	// PullAlways asks the registry at each start. Starts that overlap share one pull.
	PullAlways PullPolicy = "Always"
	// PullNever fails a start whose image the engine lacks.
	PullNever PullPolicy = "Never"
)

// Registry is the credential for one image registry.
type Registry struct {
	// Host is the first part of its images' names, such as "registry.example:5000".
	Host     string
	Username string
	// Password is loaded for each pull, so it may rotate.
	Password registration.Source
}

// Container is a container about to be created, for [Config.Customize].
type Container struct {
	// Name is "runner", or that of a setup container or a sidecar. A change to it,
	// to the labels that begin with "runnerkit.", or to Config.Tty has no effect.
	Name string
	// Config holds the values of the container's secrets, in Env.
	Config           container.Config
	HostConfig       container.HostConfig
	NetworkingConfig network.NetworkingConfig
}

const defaultMinFreeBytes = 256 << 20

var platformPattern = regexp.MustCompile(`^linux/[a-z0-9]+(/[a-z0-9.]+)?$`)

func (c Config) validate() error {
	var mistakes fields.List
	if c.Client != nil && (c.Host != "" || c.CertDir != "") {
		mistakes.Addf("Client", "excludes Host and CertDir: set them on the client")
	}
	if c.Client == nil {
		c.validateHost(&mistakes)
	}
	if c.Platform != "" && !platformPattern.MatchString(c.Platform) {
		mistakes.Addf("Platform", "is %q: write it like linux/amd64 or linux/arm/v7", c.Platform)
	}
	if !slices.Contains([]PullPolicy{"", PullIfNotPresent, PullAlways, PullNever}, c.PullPolicy) {
		mistakes.Addf("PullPolicy", "is %q: use IfNotPresent, Always or Never", c.PullPolicy)
	}
	for i, registry := range c.Registries {
		field := fmt.Sprintf("Registries[%d].", i)
		if registry.Host == "" || strings.ContainsAny(registry.Host, "/@ ") {
			mistakes.Addf(field+"Host", "must be a host with no scheme or path, such as registry.example:5000")
		} else if slices.ContainsFunc(c.Registries[:i], func(r Registry) bool { return strings.EqualFold(r.Host, registry.Host) }) {
			mistakes.Addf(field+"Host", "is %q again: give each registry once", registry.Host)
		}
		if registry.Username == "" {
			mistakes.Addf(field+"Username", "is empty: give the account's name")
		}
		if registry.Password == nil {
			mistakes.Addf(field+"Password", "is missing: give a source, such as registration.FromEnv")
		}
	}
	if base := c.ContainerConfig; base != nil {
		if base.Image != "" {
			mistakes.Addf("ContainerConfig.Image", "is set: give the image in the pool's runner template")
		}
		if len(base.Entrypoint)+len(base.Cmd) > 0 {
			mistakes.Addf("ContainerConfig", "has an Entrypoint or a Cmd: give Command and Args in the pool's runner template")
		}
		if base.Tty {
			mistakes.Addf("ContainerConfig.Tty", "is set, but a runner has no terminal: leave it out")
		}
	}
	if c.HostConfig != nil {
		validateLifetime(c.HostConfig, &mistakes)
	}
	return mistakes.Err()
}

func (c Config) validateHost(mistakes *fields.List) {
	host, origin := c.host(), "is"
	if c.Host == "" {
		origin = "is empty, and DOCKER_HOST is"
	}
	address, err := client.ParseHostURL(host)
	switch {
	case err != nil, !slices.Contains([]string{"unix", "tcp", "npipe"}, address.Scheme):
		mistakes.Addf("Host", "%s not a unix://, tcp:// or npipe:// address: for another kind, such as ssh, set Client", origin)
	case address.Scheme == "tcp" && strings.Contains(host, "@"):
		mistakes.Addf("Host", "%s an address with a user, which the engine ignores: leave the user out", origin)
	case address.Scheme != "tcp" && c.CertDir != "":
		mistakes.Addf("CertDir", "is set, but only a tcp:// Host uses TLS: leave it out")
	}
}

// validateLifetime refuses settings with which the engine would act on a container by itself.
func validateLifetime(host *container.HostConfig, mistakes *fields.List) {
	if host.AutoRemove {
		mistakes.Addf("HostConfig.AutoRemove", "would lose how a runner ended: leave it out, since the Manager removes each")
	}
	if !host.RestartPolicy.IsNone() {
		mistakes.Addf("HostConfig.RestartPolicy", "would reuse a spent credential: leave it out, since the Manager replaces a runner that ends")
	}
}

func (c Config) host() string {
	if c.Client != nil {
		return c.Client.DaemonHost()
	}
	return cmp.Or(c.Host, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
}

// resolved returns c with its defaults, sharing nothing that the caller may change.
func (c Config) resolved() (_ Config, err error) {
	if c.Client == nil && c.Host == "" && c.CertDir == "" && strings.HasPrefix(c.host(), "tcp://") {
		c.CertDir = os.Getenv(client.EnvOverrideCertPath)
		if c.CertDir == "" && os.Getenv(client.EnvTLSVerify) != "" {
			home, _ := os.UserHomeDir() // With no home, the first call names the missing file.
			c.CertDir = filepath.Join(home, ".docker")
		}
	}
	c.Host = c.host()
	c.MinFreeBytes = cmp.Or(c.MinFreeBytes, defaultMinFreeBytes)
	c.Registries = slices.Clone(c.Registries)
	if c.ContainerConfig, err = clone(c.ContainerConfig); err != nil {
		return c, err
	}
	c.HostConfig, err = clone(c.HostConfig)
	return c, err
}

// clone returns a deep copy of one of the engine's types, or a zero one for nil.
func clone[T any](value *T) (*T, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	copied := new(T)
	return copied, json.Unmarshal(data, copied)
}

func (c Config) revision() (string, error) {
	hash := sha256.New()
	err := json.NewEncoder(hash).Encode([]any{c.Platform, c.PublishIP, c.ContainerConfig, c.HostConfig})
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}

// platform returns nil for the engine's own.
func (c Config) platform() *ocispec.Platform {
	if c.Platform == "" {
		return nil
	}
	system, rest, _ := strings.Cut(c.Platform, "/")
	architecture, variant, _ := strings.Cut(rest, "/")
	return &ocispec.Platform{OS: system, Architecture: architecture, Variant: variant}
}
