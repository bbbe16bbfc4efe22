package githubtest

import (
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"github.com/runnerkit/runnerkit/internal/fakeserver"
)

type credentialKind int

const (
	classicToken credentialKind = iota
	fineGrainedToken
	installationToken
	registrationToken
	adminToken
	queueToken
)

type credential struct {
	kind    credentialKind
	expires time.Time
	lacks   Permission
	scope   *scope   // of a registration, admin or queue token
	session *session // of a queue token
}

// AddToken makes the server accept a personal access token, or changes one.
func (s *Server) AddToken(t Token) {
	added := &credential{kind: classicToken, expires: t.ExpiresAt, lacks: t.Lacks}
	if strings.HasPrefix(t.Value, "github_pat_") {
		added.kind = fineGrainedToken
	}
	s.update(func() { s.credentials[t.Value] = added })
}

// RevokeToken makes the server refuse a token. Tokens that were got with it live on.
func (s *Server) RevokeToken(value string) { s.update(func() { delete(s.credentials, value) }) }

// ExpireTokens ends every installation, registration, admin and queue token now,
// before the time that it states.
func (s *Server) ExpireTokens() {
	s.update(func() {
		for value, c := range s.credentials {
			if c.kind >= installationToken {
				delete(s.credentials, value)
			}
		}
	})
}

// issue returns a new token, in the form that its kind has.
func (s *Server) issue(c credential) (token string, expires time.Time) {
	c.expires = s.now().Add(s.cfg.TokenLifetime).Truncate(time.Second)
	part := func(value any) string { return base64.RawURLEncoding.EncodeToString(encode(value)) }
	token = part(object{"typ": "JWT", "alg": "RS256"}) + "." + part(object{"exp": c.expires.Unix()}) + "." + part(rand.Text())
	switch c.kind {
	case installationToken:
		token = "ghs_" + strconv.FormatInt(s.cfg.App.ID, 10) + "_" + token
	case registrationToken:
		token = "AA" + rand.Text()
	}
	s.credentials[token] = &c
	return token, c.expires
}

// authenticate finds the call's credential, if it is alive and of one of the kinds.
func (s *Server) authenticate(c *call, token string, kinds ...credentialKind) bool {
	found := s.credentials[token]
	if found == nil || !found.expires.IsZero() && !s.now().Before(found.expires) {
		return false
	}
	for _, kind := range kinds {
		if found.kind == kind {
			c.credential = found
			return true
		}
	}
	return false
}

// authorize reports whether the call's credential has the right in the call's
// scope, and sets the headers that say what is needed.
func authorize(c *call, need Permission) (refusal reply, allowed bool) {
	var scopeNeeded, permissionNeeded string
	switch {
	case need == 0:
		return reply{}, true
	case need == ReadActions:
		scopeNeeded, permissionNeeded = "repo", "actions=read"
	case c.scope.kind == repoScope:
		scopeNeeded, permissionNeeded = "repo", "administration=write"
	case c.scope.kind == orgScope:
		scopeNeeded, permissionNeeded = "admin:org", "organization_self_hosted_runners=write"
	default:
		scopeNeeded = "manage_runners:enterprise"
	}
	allowed = c.credential.lacks&need == 0
	if c.credential.kind == classicToken {
		c.answer.Set("X-Accepted-OAuth-Scopes", scopeNeeded)
		return restError(http.StatusForbidden, "You must have admin rights or the required scope."), allowed
	}
	c.answer.Set("X-Accepted-GitHub-Permissions", permissionNeeded)
	message := "Resource not accessible by personal access token"
	if c.credential.kind == installationToken {
		message = "Resource not accessible by integration"
	}
	return restError(http.StatusForbidden, message), allowed && c.scope.kind != enterpriseScope
}

func describeToken(c *call) {
	if c.credential.kind == classicToken {
		scopes := "admin:org, manage_runners:enterprise, repo"
		if c.credential.lacks&ManageRunners != 0 {
			scopes = "read:user"
		} else if c.credential.lacks != 0 {
			scopes = "admin:org, manage_runners:enterprise"
		}
		c.answer.Set("X-OAuth-Scopes", scopes)
	}
	if c.credential.kind != installationToken && !c.credential.expires.IsZero() {
		c.answer.Set("GitHub-Authentication-Token-Expiration", c.credential.expires.UTC().Format("2006-01-02 15:04:05 MST"))
	}
}

// asApp admits calls that carry the App's JWT.
func (s *Server) asApp(next handler) handler {
	return func(c *call) reply {
		if problem := s.checkJWT(c.bearer("Bearer")); problem != "" {
			return restError(http.StatusUnauthorized, problem)
		}
		return next(c)
	}
}

func (s *Server) checkJWT(token string) (problem string) {
	const undecodable = "A JSON web token could not be decoded"
	app := s.cfg.App
	if app == nil || app.Key == nil {
		return undecodable
	}
	claims := jwt.MapClaims{}
	parser := jwt.NewParser(jwt.WithValidMethods([]string{"RS256"}), jwt.WithoutClaimsValidation())
	if _, err := parser.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return app.Key, nil }); err != nil {
		return undecodable
	}
	issuer := claims["iss"]
	byID := issuer == float64(app.ID) || issuer == strconv.FormatInt(app.ID, 10)
	issued, _ := claims["iat"].(float64)
	expires, _ := claims["exp"].(float64)
	switch now := float64(s.now().Unix()); {
	case !byID && (app.ClientID == "" || issuer != app.ClientID):
		return undecodable
	case expires > now+600:
		return "'Expiration time' claim ('exp') is too far in the future"
	case expires <= now || expires != float64(int64(expires)):
		return "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires"
	case issued == 0 || issued > now || issued != float64(int64(issued)):
		return "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued"
	}
	return ""
}

func (s *Server) findInstallation(*call) reply {
	return replyOK(object{"id": s.cfg.App.InstallationID, "app_id": s.cfg.App.ID, "permissions": s.appPermissions()})
}

func (s *Server) appPermissions() object {
	granted := object{"metadata": "read"}
	if s.cfg.App.Lacks&ManageRunners == 0 {
		granted["administration"], granted["organization_self_hosted_runners"] = "write", "write"
	}
	if s.cfg.App.Lacks&ReadActions == 0 {
		granted["actions"] = "read"
	}
	return granted
}

func (s *Server) createInstallationToken(c *call) reply {
	if c.id("id") != s.cfg.App.InstallationID {
		return notFound()
	}
	token, expires := s.issue(credential{kind: installationToken, lacks: s.cfg.App.Lacks})
	return reply{status: http.StatusCreated, body: object{"token": token, "expires_at": expires, "permissions": s.appPermissions()}}
}

func (s *Server) createRegistrationToken(c *call) reply {
	token, expires := s.issue(credential{kind: registrationToken, scope: c.scope})
	stated := expires.In(time.FixedZone("", -8*60*60)).Format("2006-01-02T15:04:05.000-07:00")
	return reply{status: http.StatusCreated, body: object{"token": token, "expires_at": stated}}
}

// createAdminToken trades a registration token for the address and token of the Actions service.
func (s *Server) createAdminToken(c *call) reply {
	if !s.authenticate(c, c.bearer("RemoteAuth"), registrationToken) {
		return restError(http.StatusUnauthorized, "Bad credentials")
	}
	var request struct {
		URL   string `json:"url"`
		Event string `json:"runner_event"`
	}
	if !c.decode(&request) || request.Event != "register" {
		return s.mistake(c, http.StatusUnprocessableEntity, `runner_event must be "register"`)
	}
	granted := c.credential.scope
	wanted := granted.name
	if granted.kind == enterpriseScope {
		wanted = granted.path
	}
	if u, err := url.Parse(request.URL); err != nil || u.Host == "" || !strings.EqualFold(strings.Trim(u.Path, "/"), wanted) {
		return s.mistake(c, http.StatusNotFound, "url is not that of the token's scope")
	}
	token, _ := s.issue(credential{kind: adminToken, scope: granted})
	return replyOK(object{"url": tenantURL(c, granted) + "/", "token": token, "token_schema": "OAuthAccessToken"})
}

// serviceOrigin is where the Actions service is. In the cloud it has a host of its
// own, which only [Server.Transport] reaches.
func serviceOrigin(c *call) string {
	if isCloud(c.Host) {
		return "https://actions.githubtest.invalid"
	}
	return fakeserver.Origin(c.Request)
}

func tenantURL(c *call, sc *scope) string {
	return serviceOrigin(c) + tenantsPath + strconv.FormatInt(sc.id, 10)
}
