package docker

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"
	"golang.org/x/sync/semaphore"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	minAPIVersion = "1.41"
	// systemContainerdDir is containerd's default. The engine does not say where its data is.
	systemContainerdDir = "/var/lib/containerd"
)

// engine is a client that has reached its engine, and what that said of itself.
type engine struct {
	client.APIClient
	name, architecture string
	// dataDirs may hold its images and containers.
	dataDirs     []string
	limitsMemory bool
	// manyPlatforms says that one tag can name an image for each platform, as in containerd's store.
	manyPlatforms bool

	watchdog watchdog
	dirs     imageDirs
}

// dialer reaches the engine at the first call that needs it.
type dialer struct {
	config  Config
	turn    *semaphore.Weighted
	reached atomic.Pointer[engine]
}

func newDialer(config Config) *dialer { return &dialer{config: config, turn: semaphore.NewWeighted(1)} }

func (d *dialer) engine(ctx context.Context) (*engine, error) {
	if e := d.reached.Load(); e != nil {
		return e, nil
	}
	if err := d.turn.Acquire(ctx, 1); err != nil {
		return nil, explain("reach the engine", err)
	}
	defer d.turn.Release(1)
	if e := d.reached.Load(); e != nil {
		return e, nil
	}
	api, err := d.client()
	if err != nil {
		return nil, failure(runner.ErrInvalid, runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: "make a client for the engine: " + err.Error(),
			Hint: "Check the engine's address, and that ca.pem, cert.pem and key.pem are in its certificate directory.",
		})
	}
	e, err := greet(ctx, api)
	if err != nil {
		if d.config.Client == nil {
			_ = api.Close()
		}
		return nil, err
	}
	d.reached.Store(e)
	return e, nil
}

func (d *dialer) client() (client.APIClient, error) {
	if d.config.Client != nil {
		return d.config.Client, nil
	}
	options := []client.Opt{client.WithHost(d.config.Host)}
	if dir := d.config.CertDir; dir != "" {
		options = append(options, client.WithTLSClientConfig(
			filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")))
	}
	return client.New(options...)
}

func (d *dialer) close() error {
	if e := d.reached.Load(); e != nil && d.config.Client == nil {
		return e.Close()
	}
	return nil
}

func greet(ctx context.Context, api client.APIClient) (*engine, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*pingTimeout) // Every call waits for this one.
	defer cancel()
	ping, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	if ping.APIVersion != "" && versions.LessThan(ping.APIVersion, minAPIVersion) {
		return nil, failure(runner.ErrInvalid, runner.Diagnosis{
			Cause:   runner.CauseInvalidSpec,
			Message: fmt.Sprintf("the engine has API %s, and %s is needed", ping.APIVersion, minAPIVersion),
			Hint:    "Use Docker Engine 20.10 or later.",
		})
	}
	if err != nil {
		return nil, explain("reach the engine", err)
	}
	result, err := api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, explain("describe the engine", err)
	}
	info := result.Info
	if info.OSType != "linux" {
		return nil, failure(runner.ErrInvalid, runner.Diagnosis{
			Cause: runner.CauseInvalidSpec, Message: fmt.Sprintf("the engine runs %q containers", info.OSType),
			Hint: "Use an engine that runs Linux containers.",
		})
	}
	e := &engine{
		APIClient: api, name: info.Name, architecture: imageArchitecture(info.Architecture),
		dataDirs: []string{info.DockerRootDir}, limitsMemory: info.MemoryLimit,
		manyPlatforms: slices.Contains(info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}),
	}
	// A containerd that the engine started itself keeps its data under the engine's.
	if e.manyPlatforms && (info.Containerd == nil || strings.HasSuffix(info.Containerd.Address, "run/containerd/containerd.sock")) {
		e.dataDirs = append(e.dataDirs, systemContainerdDir)
	}
	return e, nil
}

// imageArchitecture turns a kernel's name for an architecture into an image's.
func imageArchitecture(machine string) string {
	switch {
	case machine == "x86_64":
		return "amd64"
	case machine == "aarch64":
		return "arm64"
	case machine == "i386", machine == "i686":
		return "386"
	case strings.HasPrefix(machine, "armv"):
		return "arm"
	default:
		return machine
	}
}

// remoteHost returns the name of the engine's machine, or nothing if it is this one.
func (c Config) remoteHost() string {
	address, err := client.ParseHostURL(c.Host)
	if err != nil || address.Scheme == "unix" || address.Scheme == "npipe" {
		return ""
	}
	host := address.Hostname()
	if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || host == "localhost" {
		return ""
	}
	return host
}

const loopback = "127.0.0.1"

// publishIP returns the zero address for every address.
func (c Config) publishIP() netip.Addr {
	if !c.PublishIP.IsValid() && c.remoteHost() == "" {
		return netip.MustParseAddr(loopback)
	}
	return c.PublishIP
}

// hostOf returns the host at which a port that is published on ip is reached.
func (c Config) hostOf(ip netip.Addr) string {
	if ip.IsValid() && !ip.IsUnspecified() {
		return ip.String()
	}
	return cmp.Or(c.remoteHost(), loopback)
}
