package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// Check reviews the account's rights, and has the server try the runner's objects without storing them.
func (b abilities) Check(ctx context.Context, spec runner.Spec) []runner.Check {
	const reachable, accepted = "the cluster can be reached", "the cluster accepts the pod"
	c, err := b.connector.connect()
	if err != nil {
		return []runner.Check{{Name: reachable, Problem: runner.Diagnose(err)}}
	}
	m, renderErr := b.render(ctx, spec)
	rights, err := c.checkRights(ctx, b.neededRights(m))
	checks := []runner.Check{{Name: reachable, Problem: runner.Diagnose(err)}}
	if err != nil {
		return checks
	}
	checks = append(checks, rights)
	if renderErr != nil {
		return append(checks, runner.Check{Name: accepted, Problem: runner.Diagnose(renderErr)})
	}
	stored, warnings, err := c.dryRun(ctx, m)
	// A quota that is full now says nothing against the template.
	checks = append(checks, runner.Check{Name: accepted, Problem: runner.Diagnose(err), Warning: errors.Is(err, runner.ErrNoCapacity)})
	if err == nil {
		checks = append(checks,
			warn("the cluster keeps every field of the pod", "the API server dropped ", droppedFields(m.pod, stored),
				"Remove these fields, or enable their feature in the cluster."),
			warn("the cluster has no warning about the pod", "the API server warns: ", warnings, ""),
			warn("no container ends before a draining runner",
				"an eviction, or a stop that may not patch the pod, signals these ordinary containers together with the runner, "+
					"so a mesh's proxy dies while an agent finishes its job: ",
				ordinarySidecars(stored), "Make them native sidecars (init containers with restartPolicy: Always), or exempt the runners from injection."))
		if len(b.config.RunnerRights) > 0 {
			checks = append(checks, c.checkRunnerRights(ctx, stored.Spec.ServiceAccountName, b.config.RunnerRights))
		}
	}
	return append(checks, warn("the runner waits for the pod template's sidecars",
		"restartPolicy: Always, with no startupProbe, restarts an init container for ever and lets the runner start without it: ",
		b.unprobedSidecars(m.pod), "Remove restartPolicy from a one-off step, such as a copy; give a real sidecar a startupProbe."))
}

// warn returns a check that passes if there are no findings.
func warn(name, lead string, findings []string, hint string) runner.Check {
	if len(findings) == 0 {
		return runner.Check{Name: name}
	}
	err := &runner.Error{Kind: runner.ErrInvalid, Hint: hint, Err: errors.New(lead + strings.Join(findings, ", "))}
	return runner.Check{Name: name, Problem: runner.Diagnose(err), Warning: true}
}

func ordinarySidecars(pod *corev1.Pod) (names []string) {
	for _, c := range pod.Spec.Containers {
		if c.Name != containers.RunnerName {
			names = append(names, c.Name)
		}
	}
	return names
}

func (b *Backend) unprobedSidecars(pod *corev1.Pod) (names []string) {
	for _, c := range b.config.PodTemplate.Spec.InitContainers {
		if merged := findContainer(pod.Spec.InitContainers, c.Name); isSidecar(c) && merged != nil && merged.StartupProbe == nil {
			names = append(names, c.Name)
		}
	}
	return names
}

// neededRights returns verbs by resource.
func (b *Backend) neededRights(m manifest) map[string][]string {
	rights := map[string][]string{
		pods:          {"create", "delete", "get", "list", "watch"},
		pods + "/log": {"get"},
		secrets:       {"create", "delete", "get", "list"},
		events:        {"list"},
	}
	if b.config.ProtectBusy {
		rights[pods] = append(rights[pods], "patch")
	}
	if len(m.claims) > 0 {
		rights[claims] = []string{"create", "get"}
	}
	return rights
}

func (c *client) checkRights(ctx context.Context, rights map[string][]string) (runner.Check, error) {
	var missing []string
	for _, path := range slices.Sorted(maps.Keys(rights)) {
		resource, subresource, _ := strings.Cut(path, "/")
		for _, verb := range rights[path] {
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Namespace: c.namespace, Verb: verb, Resource: resource, Subresource: subresource,
			}
			err := c.rest.Post().MaxRetries(0).AbsPath("/apis", authorizationv1.SchemeGroupVersion.String(), "selfsubjectaccessreviews").
				Body(review).Do(ctx).Into(review)
			if err != nil {
				return runner.Check{}, explain("review access", err)
			}
			if !review.Status.Allowed {
				missing = append(missing, verb+" "+path)
			}
		}
	}
	check := runner.Check{Name: "the account has the rights it needs"}
	if len(missing) > 0 {
		check.Problem = runner.Diagnose(&runner.Error{
			Kind: runner.ErrUnauthorized, Hint: roleHint,
			Err: fmt.Errorf("in namespace %s the account may not %s", c.namespace, strings.Join(missing, ", ")),
		})
		// Without events, diagnoses only lack some detail.
		check.Warning = slices.Equal(missing, []string{"list " + events})
	}
	return check, nil
}

// checkRunnerRights only warns if this account may not ask.
func (c *client) checkRunnerRights(ctx context.Context, account string, rights []authorizationv1.ResourceAttributes) runner.Check {
	check := runner.Check{Name: "the runners' account has the rights it needs"}
	var missing []string
	for _, right := range rights {
		right.Namespace = c.namespace
		review := &authorizationv1.LocalSubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			ResourceAttributes: &right, User: "system:serviceaccount:" + c.namespace + ":" + account,
			Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + c.namespace},
		}}
		err := c.rest.Post().MaxRetries(0).AbsPath("/apis", authorizationv1.SchemeGroupVersion.String()).
			Namespace(c.namespace).Resource("localsubjectaccessreviews").Body(review).Do(ctx).Into(review)
		if err != nil {
			check.Problem, check.Warning = runner.Diagnose(explain("review the rights of the service account "+account, err)), true
			return check
		}
		if !review.Status.Allowed {
			missing = append(missing, right.Verb+" "+strings.TrimSuffix(right.Resource+"/"+right.Subresource, "/"))
		}
	}
	if len(missing) > 0 {
		check.Problem = runner.Diagnose(&runner.Error{
			Kind: runner.ErrUnauthorized, Hint: "Bind a Role with these rights to it. For kubeMode that is providers/github/kubemode/role.yaml.",
			Err: fmt.Errorf("in namespace %s the service account %s may not %s", c.namespace, account, strings.Join(missing, ", ")),
		})
	}
	return check
}

// dryRun returns the pod as the server would store it.
func (c *client) dryRun(ctx context.Context, m manifest) (stored *corev1.Pod, warnings []string, err error) {
	try := func(resource string, sent, into object) error {
		result := c.request(http.MethodPost, resource).Param("dryRun", metav1.DryRunAll).Body(sent).Do(ctx)
		for _, warning := range result.Warnings() {
			warnings = append(warnings, warning.Text)
		}
		return explain("create "+resource, result.Into(into))
	}
	for _, claim := range m.claims {
		err := c.get(ctx, claims, claim.Name, &corev1.PersistentVolumeClaim{})
		if errors.Is(err, runner.ErrNotFound) {
			err = try(claims, claim, &corev1.PersistentVolumeClaim{})
		}
		if err != nil {
			return nil, nil, err
		}
	}
	stored = new(corev1.Pod)
	if err = m.createPod(func(pod *corev1.Pod) error { return try(pods, pod, stored) }); err == nil {
		err = try(secrets, m.secret, &corev1.Secret{})
	}
	return stored, warnings, err
}

// droppedFields returns the paths that sent has and stored lacks.
func droppedFields(sent, stored *corev1.Pod) []string {
	before, beforeErr := runtime.DefaultUnstructuredConverter.ToUnstructured(&sent.Spec)
	after, afterErr := runtime.DefaultUnstructuredConverter.ToUnstructured(&stored.Spec)
	if beforeErr != nil || afterErr != nil {
		return nil
	}
	return missingPaths("spec", before, after)
}

func missingPaths(path string, sent, stored any) (missing []string) {
	if sent != nil && stored == nil {
		return []string{path}
	}
	switch sent := sent.(type) {
	case map[string]any:
		fields, _ := stored.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(sent)) {
			missing = append(missing, missingPaths(path+"."+key, sent[key], fields[key])...)
		}
	case []any:
		items, _ := stored.([]any)
		for i, item := range sent {
			// Admission inserts items, so one of several matches by name; the right one lacks least.
			label, name := fmt.Sprint(i), nameOf(item)
			if name != "" {
				label = name
			}
			least := []string{path + "[" + label + "]"}
			var matched bool
			for _, candidate := range items {
				if nameOf(candidate) != name {
					continue
				}
				if lacks := missingPaths(path+"["+label+"]", item, candidate); !matched || len(lacks) < len(least) {
					least, matched = lacks, true
				}
			}
			missing = append(missing, least...)
		}
	}
	return missing
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
