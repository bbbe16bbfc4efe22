package config

import (
	"context"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/runnerkit/runnerkit/registration"
	"github.com/runnerkit/runnerkit/runner"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// pastedSecret is a credential given in the place of its name, which errors would then show.
	pastedSecret = regexp.MustCompile(`\b(gh[opsu]_|github_pat_)\w{20}|PRIVATE KEY|\.atlasv1\.|\beyJ[\w-]{10,}\.`)
)

// source returns the credential that one of three keys names. After a mistake it
// returns a stand-in, so that the library does not report the same again.
func (b *builder) source(envKey, env, fileKey string, file Path, ref *Ref) registration.Source {
	name := func(key string) string { return key[strings.LastIndex(key, ".")+1:] }
	refKey := strings.TrimSuffix(envKey, "Env") + "Secret"
	if name(envKey) == "env" {
		refKey = strings.TrimSuffix(envKey, "env") + "secret"
	}
	switch {
	case ref != nil && (env != "" || file != ""):
		b.addf(refKey, "is set beside %s or %s: keep one", name(envKey), name(fileKey))
	case ref != nil:
		return b.fromSecret(refKey, ref)
	case env != "" && file != "":
		b.addf(fileKey, "is set beside %s: keep one", name(envKey))
	case pastedSecret.MatchString(string(file)):
		b.addf(fileKey, "looks like the secret itself: give the path of a file that holds it")
	case file != "":
		return registration.FromFile(string(file))
	case env == "" && b.isSpoiled(fileKey):
	case env == "":
		b.addf(envKey, "is required, or else %s or %s: say where the secret is", name(fileKey), name(refKey))
	case !variableName.MatchString(env) || pastedSecret.MatchString(env):
		b.addf(envKey, "is not a variable's name: give the name alone, such as MY_TOKEN, with no $ and not its value")
	default:
		return registration.FromEnv(env)
	}
	return registration.FromValue("")
}

func (b *builder) token(key string, t Token) registration.Source {
	return b.source(key+".tokenEnv", t.TokenEnv, key+".tokenFile", t.TokenFile, t.TokenSecret)
}

// read loads source now. Offline, it returns standIn.
func (b *builder) read(key string, source registration.Source, standIn string) registration.Secret {
	if b.offline {
		return registration.NewSecret(standIn)
	}
	credential, err := source.Load(context.Background())
	if err != nil {
		b.refusef(key, "%v", err)
	}
	return credential.Secret
}

func (b *builder) secret(key string, s Secret) registration.Secret {
	return b.read(key, b.source(key+".env", s.Env, key+".file", s.File, s.Secret), "unread")
}

// secretFile keeps a file's bytes as they are: an SSH key needs its final newline.
func (b *builder) secretFile(key string, s Secret) registration.Secret {
	secret := b.secret(key, s)
	if b.offline || secret.IsZero() {
		return secret
	}
	if s.Secret != nil {
		value, err := s.Secret.value(context.Background(), b.client(s.Secret.Cluster))
		if err != nil {
			b.refusef(key, "%v", err)
		}
		return registration.NewSecret(value)
	}
	if s.File == "" {
		return registration.NewSecret(os.Getenv(s.Env))
	}
	return registration.NewSecret(b.readFile(key+".file", s.File))
}

func (b *builder) readFile(key string, path Path) string {
	if b.offline || path == "" {
		return ""
	}
	data, err := readLimited(string(path))
	if err != nil {
		b.refusef(key, "%v", err)
	} else if len(data) == 0 {
		b.refusef(key, "%s is empty", path)
	}
	return string(data)
}

func (b *builder) network(key string, n Network) runner.Network {
	network := runner.Network{
		CACerts: strings.TrimPrefix(b.readFile(key+".caFile", n.CAFile), "\ufeff"),
		Proxy:   registration.NewSecret(n.Proxy), NoProxy: n.NoProxy,
	}
	if n.CAConfigMap != nil {
		network.CACerts = strings.TrimLeft(network.CACerts+"\n"+b.readConfigMap(key+".caConfigMap", n.CAConfigMap), "\n")
	}
	if n.CASecret != nil {
		certificates := b.read(key+".caSecret", b.fromSecret(key+".caSecret", n.CASecret), "")
		network.CACerts = strings.TrimLeft(network.CACerts+"\n"+certificates.Reveal(), "\n")
	}
	proxyKey := key + ".proxy"
	if n.ProxyEnv != "" || n.ProxyFile != "" || n.ProxySecret != nil {
		if n.Proxy != "" {
			b.addf(proxyKey, "is set beside proxyEnv, proxyFile or proxySecret: keep one")
		}
		if proxyKey += "Env"; n.ProxySecret != nil {
			proxyKey = key + ".proxySecret"
		} else if n.ProxyEnv == "" {
			proxyKey = key + ".proxyFile"
		}
		network.Proxy = b.read(proxyKey, b.source(key+".proxyEnv", n.ProxyEnv, key+".proxyFile", n.ProxyFile, n.ProxySecret), "")
	} else if proxy, err := url.Parse(n.Proxy); err == nil && proxy.User != nil {
		b.addf(proxyKey, "holds a credential, which does not go in this file: use proxyEnv or proxyFile")
	}
	if err := network.Validate(); err != nil {
		b.explain("", err, renames{"CACerts": key + ".caFile", "Proxy": proxyKey})
		return runner.Network{}
	}
	return network
}

// networkSettings is for [keep], to which all Secrets look the same.
func networkSettings(n runner.Network) string {
	return identify(n.CACerts, n.Proxy.Reveal(), n.NoProxy)
}
