package importer

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/examples/runnerd/internal/config"
)

const removed = "REMOVED"

var (
	// secretText matches the credentials that can be told by their form.
	secretText = regexp.MustCompile(`\b(gh[opsur]_|github_pat_)\w{16,}|(?s:-----BEGIN [A-Z ]*PRIVATE KEY.*)|\w+\.atlasv1\.[\w-]+|\beyJ[\w-]{10,}\.[\w.-]+`)
	password   = regexp.MustCompile(`(://[^/\s:@]*:)[^/\s$][^/\s]*@|((?i:--[\w-]*(?:token|password))[= ])[^\s$"'-]\S*`)
	secretName = regexp.MustCompile(`(?i)(token|secret|passw(or)?d|pass|pat|credentials?|_key|apikey|dsn)$`)
	// harmless matches a path, a reference, a switch and nothing.
	harmless = regexp.MustCompile(`(?i)^(/.*|\$\(\w+\)|true|false|[01]|)$`)
)

func redact(text string) string {
	return password.ReplaceAllStringFunc(secretText.ReplaceAllString(text, removed), func(match string) string {
		parts := password.FindStringSubmatch(match)
		if parts[1] != "" {
			return parts[1] + removed + "@"
		}
		return parts[2] + removed
	})
}

// runnerOf returns the runner's container, which it adds if need be.
func runnerOf(pod *corev1.PodSpec) *corev1.Container {
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == config.RunnerContainer })
	if i < 0 {
		i, pod.Containers = 0, slices.Insert(pod.Containers, 0, corev1.Container{Name: config.RunnerContainer})
	}
	return &pod.Containers[i]
}

// takeVariable removes a variable from c, and returns it.
func takeVariable(c *corev1.Container, name string) (taken corev1.EnvVar, found bool) {
	c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool {
		if v.Name == name {
			taken, found = v, true
		}
		return v.Name == name
	})
	return taken, found
}

// dropVariables removes those that runnerd sets for each runner.
func (d document) dropVariables(c *corev1.Container, names ...string) {
	for _, name := range names {
		if _, found := takeVariable(c, name); found {
			d.remarkf("env."+name, "is not carried over: runnerd sets it for each runner")
		}
	}
}

// tidyPod takes out of a pool's pod template what runnerd refuses, or has a key for, and any secret.
func (d document) tidyPod(pool *config.Pool) {
	template := &pool.Backend.Kubernetes.PodTemplate
	pod := &template.Spec
	if template.Name+template.GenerateName+template.Namespace != "" {
		d.remarkf("template.metadata", "its name and namespace are not carried over: each pod is named as its runner")
	}
	if policy := pod.RestartPolicy; policy != "" && policy != corev1.RestartPolicyNever {
		d.remarkf("restartPolicy", "is not carried over: a runner that ends is replaced by a new one")
	}
	template.Name, template.GenerateName, template.Namespace, pod.RestartPolicy = "", "", "", ""
	if pod.ServiceAccountName != "" && pool.Backend.Kubernetes.KubeMode == nil {
		// runnerd mounts no token unless it is asked to.
		pod.AutomountServiceAccountToken = cmp.Or(pod.AutomountServiceAccountToken, new(true))
	}
	runner := runnerOf(pod)
	pool.Runner.Image, runner.Image = runner.Image, ""
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			d.hideSecrets(pool.Name, list[i].Env)
		}
	}
	dropEmpty(reflect.ValueOf(template).Elem())
	if reflect.DeepEqual(pod.Containers, []corev1.Container{{Name: config.RunnerContainer}}) {
		pod.Containers = nil
	}
}

// hideSecrets has the variables that look secret come from a Secret.
func (d document) hideSecrets(pool string, variables []corev1.EnvVar) {
	secret := objectName(pool) + "-env"
	for i, v := range variables {
		if redact(v.Value) != v.Value || secretName.MatchString(v.Name) && !harmless.MatchString(v.Value) {
			d.remarkf("env."+v.Name, "looks like a secret, and is not printed: put it in the Secret %s, under the key %s", secret, v.Name)
			variables[i] = corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: v.Name, Optional: new(true),
			}}}
		}
	}
}

func objectName(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "-")) }

// dropEmpty makes empty lists and maps nil, so that they are not printed.
func dropEmpty(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case (kind == reflect.Slice || kind == reflect.Map) && v.Len() == 0:
		v.SetZero()
	case kind == reflect.Slice:
		for i := range v.Len() {
			dropEmpty(v.Index(i))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			dropEmpty(v.Field(i))
		}
	}
}

// proxy sets the one proxy that runnerd uses, unless its URL holds a password.
func (d document) proxy(network *config.Network, pool, https, http string, noProxy []string) {
	url := cmp.Or(https, http)
	if http != "" && http != url {
		d.remarkf("proxy", "has one for http and another for https: runnerd uses the latter for both")
	}
	if network.NoProxy = noProxy; strings.Contains(url, "@") {
		network.ProxySecret = &config.Ref{Name: objectName(pool) + "-proxy", Key: "url"}
		d.remarkf("proxy", "holds a password, and is not printed: put the URL in the Secret %s, under the key url", network.ProxySecret.Name)
		return
	}
	network.Proxy = url
}
