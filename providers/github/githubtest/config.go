package githubtest

import (
	"cmp"
	"crypto/rsa"
	"net/http"
	"time"
)

// DefaultToken is a classic personal access token with every right. Each Server
// accepts it until it is revoked.
const DefaultToken = "ghp_githubtest"

// Config configures a [Server]. The zero value is an organization, acme, with one
// repository, acme/app, and no limits.
type Config struct {
	// Repositories are written OWNER/NAME, and each owner is an organization. Empty means acme/app.
	Repositories []string
	// Enterprise is the slug of the enterprise that holds them all. Empty means acme-corp.
	Enterprise string
	// Groups names the runner groups beside Default, which has ID 1. Their IDs count from 2.
	Groups []string
	// App, if set, is installed in every organization.
	App *App
	// OfferJobs makes scale sets acquire each job, as Enterprise Server does.
	// Otherwise jobs are assigned at once, as on github.com.
	OfferJobs bool
	RateLimit RateLimit

	// Latency is added to each call but those of runners.
	Latency time.Duration
	// Seed fixes the draws of faults and webhooks.
	Seed uint64
	// TokenLifetime is that of installation, registration, admin and queue tokens. Zero means an hour.
	TokenLifetime time.Duration
	// PollHold is how long a poll of an empty message queue is held. Zero means 50 seconds.
	PollHold time.Duration
	// SessionTimeout is how long a message session outlasts its last use. Zero means two minutes.
	SessionTimeout time.Duration
	// LostRunnerTimeout is how long a runner that died in a job stays busy, and so
	// cannot be deleted. Zero means ten minutes.
	LostRunnerTimeout time.Duration
	// RunnerURL is where runners reach the server. Empty means where the request
	// for their config did.
	RunnerURL string
}

func (c Config) withDefaults() Config {
	if len(c.Repositories) == 0 {
		c.Repositories = []string{"acme/app"}
	}
	c.Enterprise = cmp.Or(c.Enterprise, "acme-corp")
	c.Groups = append([]string{"Default"}, c.Groups...)
	if c.App != nil {
		app := *c.App
		app.ID = cmp.Or(app.ID, 1)
		app.InstallationID = cmp.Or(app.InstallationID, 77)
		c.App = &app
	}
	c.RateLimit.Status = cmp.Or(c.RateLimit.Status, http.StatusForbidden)
	c.TokenLifetime = cmp.Or(c.TokenLifetime, time.Hour)
	c.PollHold = cmp.Or(c.PollHold, 50*time.Second)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 2*time.Minute)
	c.LostRunnerTimeout = cmp.Or(c.LostRunnerTimeout, 10*time.Minute)
	return c
}

// RateLimit limits the REST calls of each user or installation. All personal
// tokens belong to one user. A zero limit is off, as on Enterprise Server.
type RateLimit struct {
	// PerHour is the primary limit, which is 5,000 on github.com. An answer of 304 is free.
	PerHour int
	// RegistrationsPerHour is the separate primary limit on just-in-time configs: 10,000.
	RegistrationsPerHour int
	// PointsPerMinute is the secondary limit of each endpoint: 900. A read costs 1, a write 5.
	PointsPerMinute int
	// Status is that of a refusal, 403 or 429. Zero means 403.
	Status int
}

// App is a GitHub App.
type App struct {
	// ID is 1 if zero. It or ClientID is the issuer of the App's JWTs.
	ID       int64
	ClientID string
	// InstallationID is 77 if zero.
	InstallationID int64
	// Key verifies the App's JWTs.
	Key *rsa.PublicKey
	// Lacks is what the installation was not granted.
	Lacks Permission
}

// Token is a personal access token.
type Token struct {
	// Value is that of a fine-grained token if it begins with github_pat_, and
	// otherwise that of a classic one. Only a classic one can manage an enterprise.
	Value string
	// ExpiresAt is zero for a token that never expires.
	ExpiresAt time.Time
	// Lacks is what the token was not granted.
	Lacks Permission
}

// Permission is a set of rights.
type Permission int

// The rights that a credential can lack.
const (
	// ManageRunners is needed for runners, their groups and their tokens.
	ManageRunners Permission = 1 << iota
	// ReadActions is needed for runs and jobs.
	ReadActions
)
