package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/kube"
	"github.com/runnerkit/runnerkit/registration"
)

// The keys of a Secret as Actions Runner Controller lays it out.
const (
	arcToken        = "github_token"
	arcApp          = "github_app_id"
	arcInstallation = "github_app_installation_id"
	arcKey          = "github_app_private_key"
)

// each calls visit for every T in v that this package declares, in the file's order.
func each[T any](v reflect.Value, visit func(*T)) {
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
	case v.Type() == reflect.TypeFor[T]():
		visit(v.Addr().Interface().(*T))
	case v.Kind() == reflect.Slice:
		for _, element := range v.Seq2() {
			each(element, visit)
		}
	case v.Kind() == reflect.Map:
		for key, element := range v.Seq2() {
			changed := reflect.New(element.Type())
			changed.Elem().Set(element)
			each(changed, visit)
			v.SetMapIndex(key, changed.Elem())
		}
	case isSection(v.Type()) && v.Type().PkgPath() == reflect.TypeFor[File]().PkgPath():
		for _, k := range keysOf(v.Type()) {
			each(v.FieldByIndex(k.index), visit)
		}
	}
}

// Clusters returns p's Kubernetes backends.
func (p *Pool) Clusters() (all []*Kubernetes) {
	each(reflect.ValueOf(p), func(k *Kubernetes) { all = append(all, k) })
	return all
}

// HasCache reports whether p has a cache volume.
func (p *Pool) HasCache() (found bool) {
	each(reflect.ValueOf(p), func(v *Volume) { found = found || v.Cache })
	return found
}

// placeRefs has each reference that names no cluster or namespace follow the pool's runners.
func (p *Pool) placeRefs() {
	if clusters := p.Clusters(); len(clusters) > 0 {
		home := clusters[0].Cluster
		each(reflect.ValueOf(p), func(ref *Ref) {
			if ref.Kubeconfig == "" && ref.Context == "" {
				ref.Cluster = Cluster{Namespace: cmp.Or(ref.Namespace, home.Namespace), Kubeconfig: home.Kubeconfig, Context: home.Context}
			}
		})
	}
}

// checkRef reports whether ref can name a key. It quotes nothing, since a secret may have been pasted there.
func (b *builder) checkRef(key string, ref *Ref) bool {
	switch {
	case len(validation.IsDNS1123Subdomain(ref.Name)) > 0:
		b.addf(key+".name", "is not the name of an object: give its name, not its content")
	case len(validation.IsConfigMapKey(ref.Key)) > 0 || pastedSecret.MatchString(ref.Key):
		b.addf(key+".key", "is required: give the name of the key that holds the value")
	case ref.Namespace != "" && len(validation.IsDNS1123Label(ref.Namespace)) > 0:
		b.addf(key+".namespace", "is not a namespace: use at most 63 lower-case letters, digits and dashes")
	default:
		return true
	}
	return false
}

func (b *builder) client(c Cluster) *kube.Client {
	client, _ := keep(b, func() (*kube.Client, error) { return c.Client(), nil }, c)
	return client
}

func (r *Ref) describe(kind string) string {
	return fmt.Sprintf("the %s %s in %s", kind, r.Name, cmp.Or(r.Namespace, "the daemon's namespace"))
}

func (r *Ref) get(ctx context.Context, client *kube.Client) (map[string][]byte, error) {
	var secret corev1.Secret
	if err := client.Do(ctx, kube.Call{Method: http.MethodGet, Resource: kube.Secrets, Name: r.Name, Into: &secret}); err != nil {
		return nil, fmt.Errorf("read %s: %w", r.describe("Secret"), err)
	}
	return secret.Data, nil
}

func (r *Ref) value(ctx context.Context, client *kube.Client) (string, error) {
	data, err := r.get(ctx, client)
	switch value := string(data[r.Key]); {
	case err != nil || strings.TrimSpace(value) != "":
		return value, err
	case r.Key == arcToken && len(data[arcApp]) > 0:
		return "", fmt.Errorf("%s holds an App, not a token: leave out key, and reload", r.describe("Secret"))
	default:
		return "", fmt.Errorf("%s has nothing under the key %s: put the value there", r.describe("Secret"), r.Key)
	}
}

// fromSecret reads the Secret at each load, so that its value can be swapped.
func (b *builder) fromSecret(key string, ref *Ref) registration.Source {
	if !b.checkRef(key, ref) {
		return registration.FromValue("")
	}
	client := b.client(ref.Cluster)
	return registration.FromFunc(func(ctx context.Context) (registration.Credential, error) {
		value, err := ref.value(ctx, client)
		if err != nil {
			return registration.Credential{}, err
		}
		return registration.FromValue(value).Load(ctx)
	})
}

func (b *builder) readConfigMap(key string, ref *Ref) string {
	if !b.checkRef(key, ref) || b.offline {
		return ""
	}
	var found corev1.ConfigMap
	err := b.client(ref.Cluster).Do(context.Background(), kube.Call{Method: http.MethodGet, Resource: kube.ConfigMaps, Name: ref.Name, Into: &found})
	if err == nil && found.Data[ref.Key] == "" {
		err = errors.New("it has nothing under the key " + ref.Key)
	}
	if err != nil {
		b.refusef(key, "cannot read %s: %v", ref.describe("ConfigMap"), err)
	}
	return found.Data[ref.Key]
}

// resolveARC spells out a tokenSecret that has no key, as the token or the App that it holds.
func (b *builder) resolveARC(key string, g GitHub) GitHub {
	if g.TokenSecret == nil || g.TokenSecret.Key != "" {
		return g
	}
	ref := *g.TokenSecret
	if ref.Key, g.TokenSecret = arcToken, &ref; !b.checkRef(key+".tokenSecret", &ref) || b.offline || g.App != nil {
		return g
	}
	data, err := ref.get(context.Background(), b.client(ref.Cluster))
	if err != nil && !apierrors.IsNotFound(err) && !b.restoring { // A Secret that is missing fails only its own pools.
		b.refusef(key+".tokenSecret", "%v", err)
	}
	if id := strings.TrimSpace(string(data[arcApp])); id != "" && len(data[arcToken]) == 0 {
		installation, _ := strconv.Atoi(strings.TrimSpace(string(data[arcInstallation]))) // Zero has it found.
		ref.Key, g.TokenSecret, g.App = arcKey, nil, &App{ID: id, InstallationID: installation, KeySecret: &ref}
	}
	return g
}
