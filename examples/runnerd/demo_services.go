package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnerkit/runnerkit/providers/github/githubtest"
	"github.com/runnerkit/runnerkit/providers/scalr/scalrtest"
	"github.com/runnerkit/runnerkit/providers/terraform/terraformtest"
)

const (
	outdatedVersion = "2.296.2"
	// slowStart is long enough to be seen, and to make a spare worth something.
	slowStart = 3 * time.Second
)

// standInCommand is what the demo starts in place of the services' own runners.
func standInCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stand-in", Hidden: true}
	for name, play := range map[string]func(){
		"github":          githubtest.StandIn{}.Main,
		"github-slow":     func() { time.Sleep(slowStart); githubtest.StandIn{}.Main() },
		"github-outdated": githubtest.StandIn{Version: outdatedVersion}.Main,
		"terraform":       terraformtest.StandIn{}.Main,
		"scalr":           scalrtest.StandIn{}.Main,
	} {
		cmd.AddCommand(&cobra.Command{Use: name, DisableFlagParsing: true, Run: func(_ *cobra.Command, args []string) {
			os.Args = append([]string{name}, args...)
			play()
		}})
	}
	return cmd
}

// services are the demo's fakes, each on a port of loopback.
type services struct {
	github    *githubtest.Server
	terraform *terraformtest.Server
	scalr     *scalrtest.Server
	urls      serviceURLs
	servers   []*http.Server
}

type serviceURLs struct{ GitHub, Terraform, Scalr string }

// startServices writes the services' tokens into dir.
func startServices(dir string) (*services, error) {
	s := &services{
		github:    githubtest.NewServer(githubtest.Config{Repositories: []string{"acme/app", "acme/site"}}),
		terraform: terraformtest.NewServer(terraformtest.Config{AgentPools: []string{"infra"}}),
		scalr:     scalrtest.NewServer(scalrtest.Config{AgentPools: []string{"infra"}}),
	}
	s.github.RetireVersion(outdatedVersion)
	err := errors.Join(
		s.serve(s.github, &s.urls.GitHub, filepath.Join(dir, "github-token"), githubtest.DefaultToken),
		s.serve(s.terraform, &s.urls.Terraform, filepath.Join(dir, "terraform-token"), terraformtest.DefaultToken),
		s.serve(s.scalr, &s.urls.Scalr, filepath.Join(dir, "scalr-token"), scalrtest.DefaultToken),
	)
	if err != nil {
		s.close()
	}
	return s, err
}

func (s *services) serve(handler http.Handler, url *string, tokenFile, token string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // If it stops early, the pools say so.
	s.servers, *url = append(s.servers, server), "http://"+listener.Addr().String()
	return os.WriteFile(tokenFile, []byte(token), 0o600)
}

func (s *services) close() {
	s.github.Close()
	for _, server := range s.servers {
		_ = server.Close()
	}
}

// queueJobs queues a steady stream, with a burst each minute, until ctx ends.
func (s *services) queueJobs(ctx context.Context) {
	s.github.Queue(githubtest.Job{Name: "nightly", Labels: []string{"legacy"}})
	for second, ticks := 0, time.Tick(time.Second); ; second++ {
		if second%60 == 10 {
			for range 16 {
				s.queueBuild("matrix", false)
			}
		}
		if second%3 == 0 {
			s.queueBuild([]string{"build", "test", "lint"}[rand.N(3)], second%21 == 3)
		}
		if second%12 == 0 {
			s.queueTerraformRun(second%48 == 12)
			s.queueScalrRun(second%60 == 0)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func jobTime() time.Duration { return 2*time.Second + rand.N(6*time.Second) }

func (s *services) queueBuild(name string, fails bool) {
	job := githubtest.Job{Repository: []string{"acme/app", "acme/site"}[rand.N(2)], Name: name, Labels: []string{"linux"}, Duration: jobTime()}
	if fails {
		job.Fail, job.Output = true, []string{"--- FAIL: TestCheckout (0.02s)", "    checkout_test.go:41: total is 1999, want 2000"}
	}
	s.github.Queue(job)
}

func (s *services) queueTerraformRun(fails bool) {
	run := terraformtest.Run{AgentPool: "infra", Workspace: []string{"network", "database", "cluster"}[rand.N(3)], Duration: jobTime()}
	if fails {
		run.FailPlan, run.Output = true, []string{`Error: Unsupported argument: an argument named "regoin" is not expected here.`}
	}
	s.terraform.Queue(run)
}

func (s *services) queueScalrRun(fails bool) {
	s.scalr.Queue(scalrtest.Run{AgentPool: "infra", Workspace: []string{"billing", "search", "storage"}[rand.N(3)], Duration: jobTime(), FailPlan: fails})
}
