package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/runnerkit/runnerkit/runner"
	"github.com/runnerkit/runnerkit/runner/internal/containers"
)

// The stored format of labels and annotations, where v1 is its version.
const (
	keyPrefix = "v1.runnerkit/"
	// ownerLabel holds [runner.Owner.ID].
	ownerLabel = keyPrefix + "owner"
	// managerKey and poolKey hold the owner's names: in an annotation as they are, and in a label as near as it allows.
	managerKey = keyPrefix + "manager"
	poolKey    = keyPrefix + "pool"
	// busyLabel is "true" on a pod that has a job, under [Config.ProtectBusy].
	busyLabel = keyPrefix + "busy"
	// labelsAnnotation holds [runner.Labels] as JSON.
	labelsAnnotation = keyPrefix + "labels"
	// portAnnotation holds [runner.Template.Port].
	portAnnotation = keyPrefix + "port"
	// plainAnnotation lists the keys of a Secret that need no redaction.
	plainAnnotation = keyPrefix + "plain-keys"
	// stopMark and a Unix time follow the image of a runner that was stopped apart from its pod.
	stopMark = "!stopped-"
)

func selector(owner runner.Owner) string { return ownerLabel + "=" + owner.ID() }

func owns(owner runner.Owner, object metav1.Object) bool {
	return owner.Owns(object.GetName()) && object.GetLabels()[ownerLabel] == owner.ID()
}

func stampOwner(meta *metav1.ObjectMeta, owner runner.Owner) {
	metav1.SetMetaDataLabel(meta, ownerLabel, owner.ID())
	metav1.SetMetaDataLabel(meta, "app.kubernetes.io/managed-by", "runnerkit")
	for key, name := range map[string]string{managerKey: owner.Manager, poolKey: owner.Pool} {
		metav1.SetMetaDataLabel(meta, key, labelValue(name))
		metav1.SetMetaDataAnnotation(meta, key, name)
	}
}

var notInLabel = regexp.MustCompile(`[^\w.-]+`)

// labelValue returns name if it is a valid value, and else the nearest that is.
func labelValue(name string) string {
	value := notInLabel.ReplaceAllString(name, "-")
	return strings.Trim(value[:min(len(value), validation.LabelValueMaxLength)], "-_.")
}

func stamp(meta *metav1.ObjectMeta, spec runner.Spec) error {
	labels, err := json.Marshal(spec.Labels)
	if err != nil {
		return err
	}
	meta.Name = spec.Name
	stampOwner(meta, spec.Owner)
	metav1.SetMetaDataAnnotation(meta, labelsAnnotation, string(labels))
	return nil
}

// storedLabels gives empty labels for damaged text, so that the runner can still be removed.
func storedLabels(object metav1.Object) runner.Labels {
	var labels runner.Labels
	if json.Unmarshal([]byte(object.GetAnnotations()[labelsAnnotation]), &labels) != nil {
		return runner.Labels{}
	}
	return labels
}

// secretBuilder gathers a runner's files and secret variables, and gives each its key.
type secretBuilder struct {
	data map[string][]byte
	// fileKeys is by absolute path, so that a shared file is stored once.
	fileKeys map[string]string
	plain    []string
}

func newSecretBuilder() *secretBuilder {
	return &secretBuilder{data: map[string][]byte{}, fileKeys: map[string]string{}}
}

// madeUpKey begins the keys that are no file's name.
const madeUpKey = "_runnerkit."

func (s *secretBuilder) add(key string, value []byte) string {
	if len(validation.IsConfigMapKey(key)) > 0 || strings.HasPrefix(key, madeUpKey) {
		key = fmt.Sprint(madeUpKey, len(s.data))
	}
	s.data[key] = value
	return key
}

func (s *secretBuilder) addVariable(value string) string { return s.add("", []byte(value)) }

func (s *secretBuilder) addFile(file runner.File) string {
	key, stored := s.fileKeys[file.Path]
	if !stored {
		key = s.add(strings.TrimPrefix(file.Path, containers.FilesDir+"/"), file.Data())
		s.fileKeys[file.Path] = key
		if file.Secret.IsZero() {
			s.plain = append(s.plain, key)
		}
	}
	return key
}

func (s *secretBuilder) size() (bytes int) {
	for _, value := range s.data {
		bytes += len(value)
	}
	return bytes
}

// secret is made even if empty: it is what lists a runner whose pod has gone.
func (s *secretBuilder) secret() *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{plainAnnotation: strings.Join(s.plain, ",")}},
		// The kubelet does not watch an immutable Secret.
		Immutable: new(true),
		Data:      s.data,
	}
}

func secretValues(secret *corev1.Secret) []string {
	plain := strings.Split(secret.Annotations[plainAnnotation], ",")
	var values []string
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		if !slices.Contains(plain, key) {
			values = append(values, string(secret.Data[key]))
		}
	}
	return values
}

// protection returns the metadata by which a pod says whether it may be evicted.
func protection(busy bool) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Labels: map[string]string{busyLabel: fmt.Sprint(busy)},
		Annotations: map[string]string{
			"cluster-autoscaler.kubernetes.io/safe-to-evict": fmt.Sprint(!busy),
			"karpenter.sh/do-not-disrupt":                    fmt.Sprint(busy),
		},
	}
}
